add_library(PliantMeasure STATIC Benchmark.cpp Formula.cpp Roofline.cpp Runtime.cpp SampleInputs.cpp)
target_link_libraries(PliantMeasure PUBLIC PliantNpy PliantRuntime PRIVATE PliantShape)
# In any build type, the probes must keep their accumulators in registers.
set_source_files_properties(Roofline.cpp PROPERTIES COMPILE_OPTIONS -O2)
