add_library(emulated_bf16 MODULE Emulator.cpp)
