add_executable(pliant-opt Main.cpp)
target_compile_options(pliant-opt PRIVATE ${PLIANT_PASS_FLAGS})
set_target_properties(pliant-opt PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(pliant-opt PRIVATE PliantDriver PliantInterpret)
