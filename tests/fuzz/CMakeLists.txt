function(pliant_fuzzer name source)
  add_executable(fuzz-${name} ${source})
  target_link_libraries(fuzz-${name} PRIVATE ${ARGN})
  target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
endfunction()

pliant_fuzzer(importer Importer.cpp PliantImport PliantConfig)
pliant_fuzzer(loader Loader.cpp PliantRuntime)
pliant_fuzzer(arrays Arrays.cpp PliantImport PliantConfig PliantNpz)
