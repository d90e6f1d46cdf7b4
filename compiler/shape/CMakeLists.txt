add_library(PliantShape STATIC Bounds.cpp Dim.cpp Operators.cpp Text.cpp)
