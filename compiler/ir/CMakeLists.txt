pliant_mlir_library(PliantIR LINK PliantShape PliantConfig)
pliant_tablegen(PliantIR Graph graph Dialect Enums Types Attrs Ops)
pliant_tablegen(PliantIR Pliant pliant Dialect Attrs Ops)
