find_program(FLATC flatc REQUIRED)

set(schema ${CMAKE_CURRENT_SOURCE_DIR}/artifact.fbs)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/artifact_generated.h)
add_custom_command(
  OUTPUT ${generated}
  COMMAND ${FLATC} --cpp --gen-object-api --scoped-enums -o ${CMAKE_CURRENT_BINARY_DIR} ${schema}
  DEPENDS ${schema})

add_library(PliantFormat STATIC ArtifactWriter.cpp AtomicFile.cpp CacheFolder.cpp Container.cpp CpuFeatures.cpp
  Leftover.cpp ProtectedFiles.cpp SharedLibrary.cpp ${generated})
target_link_libraries(PliantFormat PRIVATE ${CMAKE_DL_LIBS})
