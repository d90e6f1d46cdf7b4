# Installs the runtime, for find_package(Pliant) and pkg-config. The installed folder may be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

target_include_directories(PliantShared INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(PliantShared PROPERTIES EXPORT_NAME pliant)
add_library(Pliant::pliant ALIAS PliantShared)
install(TARGETS PliantShared EXPORT Pliant)
install(DIRECTORY include/pliant TYPE INCLUDE)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/Pliant)
install(EXPORT Pliant NAMESPACE Pliant:: FILE PliantConfig.cmake DESTINATION ${package})
# Every release runs the programs that were written for an earlier one.
write_basic_package_version_file(PliantConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/PliantConfigVersion.cmake DESTINATION ${package})

file(RELATIVE_PATH include_from_libraries ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/pliant.pc.in pliant.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/pliant.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
