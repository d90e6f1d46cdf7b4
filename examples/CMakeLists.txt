add_executable(run_floats run_floats.c)
set_target_properties(run_floats PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(run_floats PRIVATE -Wpedantic)
target_link_libraries(run_floats PRIVATE PliantShared)
