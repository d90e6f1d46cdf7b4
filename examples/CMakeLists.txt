add_subdirectory(embed)
if(PLIANT_BUILD_COMPILER)
  pliant_plugin(example_plugin plugin/ClipOutputs.cpp plugin/DrawKernels.cpp plugin/Plugin.cpp)
endif()
