# The kit's programs are this build's objects, linked again so that they need only glibc and what is packed with them.
# Only the interpreter's `main` and the module for Python 3.12 are compiled anew.
add_link_options(-static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL LINKER:--gc-sections LINKER:--strip-all)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)

add_executable(KitCompiler $<TARGET_OBJECTS:pliant>)
target_link_libraries(KitCompiler PRIVATE $<TARGET_PROPERTY:pliant,LINK_LIBRARIES>)
pliant_standalone(KitCompiler)
# Unlike a RUNPATH, an RPATH also finds the libraries' own dependencies.
target_link_options(KitCompiler PRIVATE LINKER:--disable-new-dtags)
set_target_properties(KitCompiler PROPERTIES OUTPUT_NAME pliant INSTALL_RPATH $ORIGIN/../libs)

add_executable(KitInterpreter Interpreter.cpp)
target_compile_options(KitInterpreter PRIVATE ${PLIANT_PASS_FLAGS})
target_link_libraries(KitInterpreter PRIVATE PliantInterpret)
pliant_standalone(KitInterpreter)
set_target_properties(KitInterpreter PROPERTIES OUTPUT_NAME pliant-opt INSTALL_RPATH $ORIGIN/../libs)

# nanobind's CMake code serves one Python for each build, so this follows its recipe for other build systems.
get_target_property(sources PliantPython SOURCES)
add_library(KitPython MODULE ${sources} ${NB_DIR}/src/nb_combined.cpp)
target_include_directories(KitPython SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/python3.12/include/python3.12
  ${Python_NumPy_INCLUDE_DIRS} ${NB_DIR}/include ${NB_DIR}/ext/robin_map/include)
target_compile_options(KitPython PRIVATE -O2 -fno-strict-aliasing -fvisibility=hidden)
target_link_libraries(KitPython PRIVATE $<FILTER:$<TARGET_PROPERTY:PliantPython,LINK_LIBRARIES>,INCLUDE,^Pliant>)
# The linter meets these sources once already.
set_target_properties(KitPython PROPERTIES
  PREFIX "" OUTPUT_NAME _native.cpython-312-x86_64-linux-gnu EXPORT_COMPILE_COMMANDS OFF)

add_custom_target(gpu-kit DEPENDS KitCompiler KitInterpreter KitPython)

# The files lie as they do in a built checkout, where the tests look for them.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME gpu-kit)
set(package build/python/pliant)
install(TARGETS KitCompiler KitInterpreter RUNTIME_DEPENDENCY_SET needed RUNTIME DESTINATION ${package}/bin)
install(RUNTIME_DEPENDENCY_SET needed PRE_EXCLUDE_REGEXES "^ld-linux" "^lib[cm]\\.so" LIBRARY DESTINATION ${package}/libs)
install(TARGETS KitPython LIBRARY DESTINATION ${package})
if(TARGET pliant_engine_tensorrt)
  install(TARGETS pliant_engine_tensorrt LIBRARY DESTINATION build/lib)
  add_dependencies(gpu-kit pliant_engine_tensorrt)
endif()
install(DIRECTORY ../python/pliant ${PROJECT_BINARY_DIR}/python/pliant-${PROJECT_VERSION}.dist-info
  DESTINATION build/python PATTERN __pycache__ EXCLUDE)
install(DIRECTORY ../bench ../gpu_kit ../tests DESTINATION . FILES_MATCHING PATTERN *.py PATTERN __pycache__ EXCLUDE)
install(FILES ../pyproject.toml DESTINATION .)
install(FILES unpack.py DESTINATION . RENAME __main__.py)
