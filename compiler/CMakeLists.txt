add_subdirectory(config)
add_subdirectory(shape)
if(NOT PLIANT_BUILD_COMPILER)
  return()
endif()

include(${PROJECT_SOURCE_DIR}/cmake/Mlir.cmake)
pliant_precompile(PliantUpstream Upstream.h)

add_library(PliantCText STATIC support/CText.cpp)
target_link_libraries(PliantCText PUBLIC PliantLLVM)

foreach(folder ir interpret codegen import optimize plan kernel gpu tuning engine host export task driver)
  add_subdirectory(${folder})
endforeach()
