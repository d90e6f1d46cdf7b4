# The parts of the compiler that have no LLVM in them, and so may be linked into any process.
add_library(PliantConfig STATIC CompilationInfo.cpp Options.cpp Target.cpp)
target_link_libraries(PliantConfig PRIVATE PliantFormat)

add_library(PliantNpy STATIC ../support/Npy.cpp)
target_link_libraries(PliantNpy PUBLIC PliantFormat)
