pliant_mlir_library(PliantGpu LINK PliantIR PliantCText PliantFormat)
file(GLOB preludes CONFIGURE_DEPENDS prelude/*)
pliant_embed(PliantGpu ${preludes})
