# The system's shared LLVM and MLIR, and how to build a library on them quickly.
set(PLIANT_LLVM_ROOT /usr/lib/llvm-22 CACHE PATH "Where LLVM, MLIR and LLD 22 are installed")
find_library(PLIANT_LLVM_LIBRARY LLVM PATHS ${PLIANT_LLVM_ROOT}/lib NO_DEFAULT_PATH REQUIRED)
find_library(PLIANT_MLIR_LIBRARY MLIR PATHS ${PLIANT_LLVM_ROOT}/lib NO_DEFAULT_PATH REQUIRED)

# Each program chooses between the shared libraries and the archives, so one set of objects serves both kinds.
set(PLIANT_IS_STANDALONE $<BOOL:$<TARGET_PROPERTY:PLIANT_STANDALONE>> CACHE INTERNAL "")
foreach(project LLVM MLIR)
  file(GLOB archives ${PLIANT_LLVM_ROOT}/lib/lib${project}?*.a)
  add_library(Pliant${project}Archives INTERFACE)
  target_link_libraries(Pliant${project}Archives INTERFACE ${archives} z zstd)
  set(PLIANT_${project}_LIBRARY $<IF:${PLIANT_IS_STANDALONE},Pliant${project}Archives,${PLIANT_${project}_LIBRARY}>)
endforeach()

# The program takes what it uses from the archives, and so needs none of LLVM's own dependencies. It loads no plugins.
function(pliant_standalone target)
  set_target_properties(${target} PROPERTIES PLIANT_STANDALONE ON)
  # Debian's LLD calls on Polly to optimise bitcode, and Pliant gives it only machine code.
  target_link_options(${target} PRIVATE LINKER:--gc-sections LINKER:--defsym=_Z18getPollyPluginInfov=0)
endfunction()

find_program(PLIANT_TABLEGEN mlir-tblgen PATHS ${PLIANT_LLVM_ROOT}/bin NO_DEFAULT_PATH REQUIRED)

add_library(PliantLLVM INTERFACE)
target_include_directories(PliantLLVM SYSTEM INTERFACE ${PLIANT_LLVM_ROOT}/include)
target_link_libraries(PliantLLVM INTERFACE ${PLIANT_LLVM_LIBRARY})

# Nearly all of a compile is spent inside LLVM, so optimising the passes harder buys only a longer build.
set(PLIANT_PASS_FLAGS -O1 -g0 -fpch-instantiate-templates "SHELL:-Xclang -fno-pch-timestamp" CACHE INTERNAL "")

function(pliant_precompile name)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "")
  add_library(${name} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  target_compile_options(${name} PRIVATE ${PLIANT_PASS_FLAGS})
  target_link_libraries(${name} PRIVATE PliantLLVM)
  target_precompile_headers(${name} PRIVATE ${ARGN})
  add_dependencies(${name} PliantFormat PliantGraphDefinitions)
endfunction()

# A library of every source in the calling folder and below it. With PRECOMPILE, it has a precompiled header of its own,
# which adds those headers to the shared one. Warnings and the linter see no precompiled header, so the source that
# PLAIN names is compiled without it, and must include them all.
function(pliant_mlir_library name)
  cmake_parse_arguments(ARG "" "PLAIN" "LINK;PRECOMPILE" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(${name} STATIC ${sources})
  target_compile_options(${name} PRIVATE ${PLIANT_PASS_FLAGS})
  target_link_libraries(${name} PUBLIC ${ARG_LINK} ${PLIANT_MLIR_LIBRARY} PliantLLVM)
  if(ARG_PRECOMPILE)
    target_precompile_headers(${name} PRIVATE ${PROJECT_SOURCE_DIR}/compiler/Upstream.h ${ARG_PRECOMPILE})
  else()
    target_precompile_headers(${name} REUSE_FROM PliantUpstream)
  endif()
  set_source_files_properties(${ARG_PLAIN} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
endfunction()

# A plugin finds Pliant's own code in the program that loads it, and MLIR's in the shared library.
function(pliant_hosts_plugins target)
  target_link_options(${target} PRIVATE "$<$<NOT:${PLIANT_IS_STANDALONE}>:LINKER:--export-dynamic-symbol=*6pliant*>")
endfunction()

function(pliant_plugin name)
  add_library(${name} MODULE ${ARGN})
  add_dependencies(${name} PliantIR)
  target_compile_options(${name} PRIVATE ${PLIANT_PASS_FLAGS})
  target_precompile_headers(${name} REUSE_FROM PliantUpstream)
  target_link_libraries(${name} PRIVATE ${PLIANT_MLIR_LIBRARY} PliantLLVM)
  set_target_properties(${name} PROPERTIES PREFIX "" DEFINE_SYMBOL "")
endfunction()

# Lets `target` include each text file as a string literal, from NAME.inc in the current build folder.
function(pliant_embed target)
  foreach(input ${ARGN})
    cmake_path(GET input FILENAME name)
    set(output ${CMAKE_CURRENT_BINARY_DIR}/${name}.inc)
    add_custom_command(
      OUTPUT ${output}
      COMMAND ${CMAKE_COMMAND} -DINPUT=${input} -DOUTPUT=${output} -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
      DEPENDS ${input}
      VERBATIM)
    target_sources(${target} PRIVATE ${output})
  endforeach()
endfunction()

# Generates <stem><Part>.h.inc and .cpp.inc from <stem>.td for each part, before `target` is compiled.
function(pliant_tablegen target stem dialect)
  set(generator_Dialect dialect)
  set(generator_Enums enum)
  set(generator_Types typedef)
  set(generator_Attrs attrdef)
  set(generator_Ops op)
  file(GLOB definitions *.td)
  set(outputs "")
  foreach(part ${ARGN})
    foreach(half "h;decls" "cpp;defs")
      list(POP_FRONT half extension)
      set(output ${CMAKE_CURRENT_BINARY_DIR}/${stem}${part}.${extension}.inc)
      add_custom_command(
        OUTPUT ${output}
        COMMAND ${PLIANT_TABLEGEN} -gen-${generator_${part}}-${half} -dialect=${dialect} -attrdefs-dialect=${dialect}
                -op-include-regex=^${dialect} -I ${PLIANT_LLVM_ROOT}/include -I ${PROJECT_SOURCE_DIR}
                ${CMAKE_CURRENT_SOURCE_DIR}/${stem}.td -o ${output} --write-if-changed
        DEPENDS ${definitions}
        VERBATIM)
      list(APPEND outputs ${output})
    endforeach()
  endforeach()
  add_custom_target(Pliant${stem}Definitions DEPENDS ${outputs})
  add_dependencies(${target} Pliant${stem}Definitions)
endfunction()
