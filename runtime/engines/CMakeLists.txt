include(GNUInstallDirs)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

add_library(PliantEngineCache STATIC EngineCache.cpp)
target_link_libraries(PliantEngineCache PUBLIC PliantFormat)

function(pliant_engine name)
  add_library(pliant_engine_${name} MODULE ${ARGN})
  target_link_libraries(pliant_engine_${name} PRIVATE PliantEngineCache)
  target_link_options(pliant_engine_${name} PRIVATE LINKER:--exclude-libs,ALL LINKER:--gc-sections)
  set_target_properties(pliant_engine_${name} PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS pliant_engine_${name} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endfunction()

pliant_engine(onnxruntime OnnxRuntime.cpp)
# The Python package has the library under its full version alone.
file(GLOB wheel ${PROJECT_SOURCE_DIR}/.venv/lib/*/site-packages/onnxruntime/capi/libonnxruntime.so.1.*)
if(wheel)
  file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  file(CREATE_LINK ${wheel} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libonnxruntime.so.1 SYMBOLIC)
endif()

# Only the headers are needed to build it. No package that the set-up can install has them.
find_path(PLIANT_TENSORRT_HEADERS NvInfer.h DOC "The folder of TensorRT's headers")
find_path(PLIANT_CUDA_HEADERS cuda_runtime_api.h PATHS /usr/local/cuda/include DOC "The folder of CUDA's headers")
if(PLIANT_TENSORRT_HEADERS AND PLIANT_CUDA_HEADERS)
  # Headers that happen to be installed must not break the build for those who never use them.
  set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
  try_compile(headers_suit SOURCES ${CMAKE_CURRENT_SOURCE_DIR}/TensorRt.cpp NO_CACHE OUTPUT_VARIABLE complaints
    CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${PROJECT_SOURCE_DIR};${PROJECT_SOURCE_DIR}/include;${PLIANT_TENSORRT_HEADERS};${PLIANT_CUDA_HEADERS}")
  if(NOT headers_suit)
    string(REGEX MATCH "error: [^\n]*" complaint "${complaints}")
    message(WARNING "The TensorRT plug-in is left out. It needs NvInfer.h and NvOnnxParser.h of TensorRT 10.11 or "
      "later, and those in ${PLIANT_TENSORRT_HEADERS} give this ${complaint}")
    return()
  endif()
  pliant_engine(tensorrt TensorRt.cpp)
  target_include_directories(pliant_engine_tensorrt SYSTEM PRIVATE ${PLIANT_TENSORRT_HEADERS} ${PLIANT_CUDA_HEADERS})
endif()
