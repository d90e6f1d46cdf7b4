add_library(PliantMeasure STATIC Benchmark.cpp Formula.cpp Roofline.cpp Runtime.cpp SampleInputs.cpp)
target_link_libraries(PliantMeasure PUBLIC PliantNpy PliantRuntime PRIVATE PliantShape)
# In any build type, the probes must keep their accumulators in registers.
set_source_files_properties(Roofline.cpp PROPERTIES COMPILE_OPTIONS -O2)

if(PLIANT_BUILD_COMPILER)
  add_library(PliantCompare STATIC Compare.cpp)
  target_link_libraries(PliantCompare PUBLIC PliantNpy PRIVATE PliantLLVM)

  file(GLOB tuner CONFIGURE_DEPENDS tune/*.cpp)
  add_library(PliantTune STATIC ${tuner})
  target_link_libraries(PliantTune PUBLIC PliantDriver PliantLLVM PliantMeasure PRIVATE PliantCompare)
  pliant_precompile_format(PliantTune <llvm/Support/JSON.h>)
endif()
