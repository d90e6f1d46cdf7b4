file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(pliant ${sources})
target_link_libraries(pliant PRIVATE PliantConfig PliantDriver PliantLLVM PliantMeasure PliantNpz)
