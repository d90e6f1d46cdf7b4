# The runtime is on the path of every run, so it is optimised in any build but one for debugging.
add_compile_options($<$<NOT:$<CONFIG:Debug>>:-O2> -ffunction-sections -fdata-sections)

add_subdirectory(format)
add_subdirectory(core)
add_subdirectory(engines)
