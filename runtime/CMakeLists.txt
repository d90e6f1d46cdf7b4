# The runtime is on the path of every run, so it is optimised whatever the rest of the build does.
add_compile_options(-O2 -ffunction-sections -fdata-sections)

add_subdirectory(format)
add_subdirectory(core)
add_subdirectory(engines)
