# The execution provider for ONNX Runtime. It holds its own copy of the runtime, and starts the compiler as a child.
include(GNUInstallDirs)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(pliant_provider MODULE ${sources})
target_link_libraries(pliant_provider PRIVATE PliantConfig PliantRuntime ${CMAKE_DL_LIBS})
set_source_files_properties(Ort.cpp Part.cpp PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON) # Each run calls these.
pliant_precompile_format(pliant_provider <algorithm> <optional> <set> <sstream>)
# It stays loaded after it is unregistered, as threads of the host may still hold its thread-local objects.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(pliant_provider PRIVATE LINKER:--version-script=${exports} LINKER:--gc-sections LINKER:-z,nodelete)
set_target_properties(pliant_provider PROPERTIES LINK_DEPENDS ${exports} INSTALL_RPATH $ORIGIN)
install(TARGETS pliant_provider LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
