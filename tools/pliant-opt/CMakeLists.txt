add_executable(pliant-opt Main.cpp Methods.cpp)
target_compile_options(pliant-opt PRIVATE ${PLIANT_PASS_FLAGS})
target_link_libraries(pliant-opt PRIVATE PliantDriver PliantHost PliantInterpret)
pliant_hosts_plugins(pliant-opt)
