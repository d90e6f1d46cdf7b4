add_library(PliantMeasure STATIC Benchmark.cpp Runtime.cpp SampleInputs.cpp)
target_link_libraries(PliantMeasure PUBLIC PliantNpy PliantRuntime)
