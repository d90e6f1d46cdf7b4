# The parts of the compiler that have no LLVM in them, and so may be linked into any process.
add_library(PliantConfig STATIC CompilationInfo.cpp Options.cpp Providers.cpp Target.cpp)
target_link_libraries(PliantConfig PRIVATE PliantFormat)

add_library(PliantNpy STATIC ../support/Npy.cpp)
target_link_libraries(PliantNpy PUBLIC PliantFormat)

if(NOT PLIANT_BUILD_COMPILER AND SKBUILD)
  return()
endif()
find_library(PLIANT_ZIP_LIBRARY zip REQUIRED)
add_library(PliantNpz STATIC ../support/Npz.cpp)
target_link_libraries(PliantNpz PUBLIC PliantNpy PRIVATE ${PLIANT_ZIP_LIBRARY})
