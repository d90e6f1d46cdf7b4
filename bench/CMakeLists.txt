add_library(hide_avx512 MODULE HideAvx512.cpp)
