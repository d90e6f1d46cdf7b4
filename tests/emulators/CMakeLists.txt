add_library(emulated_bf16 MODULE Bfloat16.cpp)
add_library(emulated_amx MODULE Tiles.cpp)
