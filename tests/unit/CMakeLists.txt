find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# One program from every *Test.cpp in the folder. Tests are mostly macros, which are slow to optimise.
function(pliant_unit_tests name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*Test.cpp)
  add_executable(${name} ${sources})
  target_compile_options(${name} PRIVATE -O0 -fpch-instantiate-templates "SHELL:-Xclang -fno-pch-timestamp")
  target_precompile_headers(${name} PRIVATE <gmock/gmock.h> <filesystem> <fstream> <thread>)
  target_link_libraries(${name} PRIVATE GTest::gmock_main ${ARGN})
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)
endfunction()

pliant_unit_tests(compiler-tests compiler PliantConfig PliantShape)
target_sources(compiler-tests PRIVATE ${PROJECT_SOURCE_DIR}/measure/tune/Drift.cpp)
pliant_unit_tests(runtime-tests runtime PliantConfig PliantEngineCache PliantMeasure PliantNpy PliantRuntime)
target_sources(runtime-tests PRIVATE runtime/TestModel.cpp)
target_precompile_headers(runtime-tests PRIVATE <measure/Runtime.h> <runtime/format/ArtifactWriter.h>)
if(PLIANT_SANITIZE STREQUAL thread)
  # The tests count allocations with an operator new of their own.
  target_link_options(runtime-tests PRIVATE -fno-sanitize-link-c++-runtime)
endif()

# Stand-ins for generated code, in two editions that a test can tell apart.
foreach(edition 1 2)
  add_library(TestKernels${edition} MODULE runtime/TestKernels.cpp)
  target_compile_definitions(TestKernels${edition} PRIVATE EDITION=${edition})
  add_dependencies(runtime-tests TestKernels${edition})
  target_compile_definitions(runtime-tests PRIVATE TEST_KERNELS_${edition}="$<TARGET_FILE:TestKernels${edition}>")
endforeach()
