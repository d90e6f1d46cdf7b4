pliant_precompile(PliantKernelUpstream Upstream.h)

find_library(PLIANT_LLD_ELF lldELF PATHS ${PLIANT_LLVM_ROOT}/lib NO_DEFAULT_PATH REQUIRED)
find_library(PLIANT_LLD_COMMON lldCommon PATHS ${PLIANT_LLVM_ROOT}/lib NO_DEFAULT_PATH REQUIRED)
pliant_mlir_library(PliantKernel HEADER PliantKernelUpstream LINK PliantIR ${PLIANT_LLD_ELF} ${PLIANT_LLD_COMMON} z zstd)
