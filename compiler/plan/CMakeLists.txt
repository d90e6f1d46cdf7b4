pliant_mlir_library(PliantPlan LINK PliantIR)
