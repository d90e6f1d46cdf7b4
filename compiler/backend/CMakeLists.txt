pliant_precompile(PliantBackendUpstream Upstream.h)
pliant_mlir_library(PliantBackend HEADER PliantBackendUpstream LINK PliantCodegen PliantCText PliantFormat PliantInterpret)
file(GLOB preludes CONFIGURE_DEPENDS gpu/prelude/*)
pliant_embed(PliantBackend ${preludes})
