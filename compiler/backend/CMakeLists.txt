pliant_mlir_library(PliantBackend PRECOMPILE Upstream.h cpu/emit/Kernel.h PLAIN cpu/emit/Kernel.cpp
  LINK PliantCodegen PliantCText PliantFormat PliantInterpret)
file(GLOB preludes CONFIGURE_DEPENDS gpu/prelude/*)
pliant_embed(PliantBackend ${preludes})
