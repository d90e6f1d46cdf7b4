# Stand-ins for NVIDIA's libraries, under their names. They share one library, and so one idea of the device's memory.
set(folder ${PROJECT_BINARY_DIR}/mock_cuda)
add_library(MockCuda SHARED Driver.cpp Streams.cpp Kernels.cpp CublasLt.cpp Cudnn.cpp CudnnEngines.cpp CudnnGraphs.cpp)

# Reading the language's header would take most of the time to compile a kernel.
set(flags "-std=c++17 -w -O0 -fPIC -ffp-contract=off")
set(language ${CMAKE_CURRENT_BINARY_DIR}/Language.pch)
separate_arguments(flag_list UNIX_COMMAND ${flags})
add_custom_command(OUTPUT ${language} DEPENDS Language.h VERBATIM
  COMMAND ${CMAKE_CXX_COMPILER} ${flag_list} -x c++-header ${CMAKE_CURRENT_SOURCE_DIR}/Language.h -o ${language})
add_custom_target(MockLanguage DEPENDS ${language})
add_dependencies(MockCuda MockLanguage)
target_compile_definitions(MockCuda PRIVATE COMPILER="${CMAKE_CXX_COMPILER}" FLAGS="${flags}" LANGUAGE="${language}")
target_link_libraries(MockCuda PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(MockCuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder})

add_library(MockTensorRt MODULE Engine.cpp)
target_link_libraries(MockTensorRt PRIVATE MockCuda PliantFormat)
set_target_properties(MockTensorRt PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder} OUTPUT_NAME pliant_engine_tensorrt)

file(MAKE_DIRECTORY ${folder})
foreach(name libcuda.so.1 libcublasLt.so.12 libcublasLt.so.13 libcudnn.so.9 libnvrtc.so.12 libnvrtc.so.13)
  file(CREATE_LINK libMockCuda.so ${folder}/${name} SYMBOLIC)
endforeach()
