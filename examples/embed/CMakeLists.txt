# Two programs on the installed runtime: cmake -S examples/embed -B DIR -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.16)
project(PliantExamples LANGUAGES C CXX)

if(NOT TARGET Pliant::pliant)
  find_package(Pliant 0.1 REQUIRED)
endif()
find_package(Threads REQUIRED)

add_executable(run_floats run_floats.c)
set_target_properties(run_floats PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(run_floats PRIVATE -Wpedantic)
target_link_libraries(run_floats PRIVATE Pliant::pliant)

add_executable(serve_requests serve_requests.cpp)
target_compile_features(serve_requests PRIVATE cxx_std_17)
target_link_libraries(serve_requests PRIVATE Pliant::pliant Threads::Threads)
