find_library(PLIANT_LLD_ELF lldELF PATHS ${PLIANT_LLVM_ROOT}/lib NO_DEFAULT_PATH REQUIRED)
find_library(PLIANT_LLD_COMMON lldCommon PATHS ${PLIANT_LLVM_ROOT}/lib NO_DEFAULT_PATH REQUIRED)

add_library(PliantCodegen STATIC CCompiler.cpp InnerLoops.cpp Link.cpp Object.cpp TemporaryFolder.cpp)
target_compile_options(PliantCodegen PRIVATE -O1 -g0)
target_link_libraries(PliantCodegen PUBLIC PliantFormat PliantLLVM PRIVATE ${PLIANT_LLD_ELF} ${PLIANT_LLD_COMMON} z zstd)
