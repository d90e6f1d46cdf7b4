add_library(PliantShape STATIC Bounds.cpp Dim.cpp Namesakes.cpp Operators.cpp Text.cpp)
