add_subdirectory(config)
add_subdirectory(shape)
if(NOT PLIANT_BUILD_COMPILER)
  return()
endif()

include(${PROJECT_SOURCE_DIR}/cmake/Mlir.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/OnnxProto.cmake)
pliant_precompile(PliantUpstream Upstream.h)

add_library(PliantCText STATIC support/CText.cpp)
target_link_libraries(PliantCText PUBLIC PliantLLVM)

foreach(folder ir analysis rewrite interpret codegen import optimize plan quantize backend tuning engine host export task driver)
  add_subdirectory(${folder})
endforeach()
