cmake_minimum_required(VERSION 3.25)
project(Pliant VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

option(PLIANT_BUILD_COMPILER "Build the compiler, which needs MLIR" ON)

# -O1 builds MLIR-heavy files much faster than -O2, and the compiler spends its time in LLVM's own libraries.
if(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O1)
endif()
add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers)
add_link_options(-fuse-ld=lld)
add_compile_definitions(PLIANT_VERSION="${PROJECT_VERSION}")
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
include_directories(SYSTEM ${PROJECT_BINARY_DIR})

set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python CACHE FILEPATH "A Python with requirements.txt installed")
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)

add_subdirectory(runtime)
add_subdirectory(compiler)
add_subdirectory(measure)
add_subdirectory(python)
if(PLIANT_BUILD_COMPILER)
  add_subdirectory(tools/pliant)
  add_subdirectory(tools/pliant-opt)
endif()
add_subdirectory(bench)
add_subdirectory(examples)

enable_testing()
add_subdirectory(tests/unit)
