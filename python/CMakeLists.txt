execute_process(
  COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)
add_compile_options(-O2)

# The package is assembled in the build tree, with links to the sources so that editing them needs no rebuild.
set(package ${CMAKE_CURRENT_BINARY_DIR}/pliant)
file(MAKE_DIRECTORY ${package}/bin ${package}/lib)
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libpliant_provider.so ${package}/lib/libpliant_provider.so SYMBOLIC)
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/pliant ${package}/bin/pliant SYMBOLIC)
file(GLOB sources CONFIGURE_DEPENDS pliant/*.py pliant/*.pyi pliant/py.typed pliant/_generation pliant/_torch)
foreach(source ${sources})
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()

# Stands in for an installed package's metadata, through which PyTorch finds the backend.
set(metadata ${CMAKE_CURRENT_BINARY_DIR}/pliant-${PROJECT_VERSION}.dist-info)
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: pliant\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt "[torch_dynamo_backends]\npliant = pliant._torch:backend\n")

file(GLOB native CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(PliantPython NOMINSIZE NB_SUPPRESS_WARNINGS ${native})
target_link_libraries(PliantPython PRIVATE PliantConfig PliantRuntime Python::NumPy)
# Keeps this copy of the runtime apart from any libpliant in the same process.
target_link_options(PliantPython PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(PliantPython PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})
