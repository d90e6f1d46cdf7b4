add_subdirectory(config)
add_subdirectory(shape)
if(NOT PLIANT_BUILD_COMPILER)
  return()
endif()

include(${PROJECT_SOURCE_DIR}/cmake/Mlir.cmake)
pliant_precompile(PliantUpstream Upstream.h)

foreach(folder ir interpret import optimize plan kernel host driver)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
