add_library(PliantExport STATIC Export.cpp Folder.cpp)
target_compile_options(PliantExport PRIVATE -O1 -g0)
target_link_libraries(PliantExport PUBLIC PliantFormat PliantLLVM PRIVATE PliantCText)
file(GLOB files CONFIGURE_DEPENDS files/*.c files/*.h files/*.in)
pliant_embed(PliantExport ${files})
target_include_directories(PliantExport PRIVATE ${PROJECT_SOURCE_DIR}/runtime/format)

# The files that every export gets, compiled as they stand so that warnings and linters see them.
add_library(PliantExportFiles OBJECT files/example_pliant.c files/main.c)
set_target_properties(PliantExportFiles PROPERTIES C_STANDARD 11 C_EXTENSIONS OFF)
target_compile_options(PliantExportFiles PRIVATE -Wpedantic -Wconversion -Wmissing-field-initializers)
target_include_directories(PliantExportFiles PRIVATE ${PROJECT_SOURCE_DIR}/runtime/format)
