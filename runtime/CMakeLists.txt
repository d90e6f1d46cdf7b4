# The runtime is on the path of every run, so it is optimised whatever the rest of the build does.
add_compile_options(-O2 -ffunction-sections -fdata-sections)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

add_subdirectory(format)
add_subdirectory(core)
