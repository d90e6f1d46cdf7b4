pliant_plugin(faulty_kernels Plugin.cpp)
