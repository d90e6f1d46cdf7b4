file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(pliant ${sources})
target_link_libraries(pliant PRIVATE
  PliantConfig PliantDriver PliantFormat PliantImport PliantLLVM PliantMeasure PliantNpy PliantNpz PliantRuntime
  PliantTask)
pliant_hosts_plugins(pliant)
