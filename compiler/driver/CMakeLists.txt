pliant_mlir_library(PliantDriver LINK
  PliantCodegen PliantConfig PliantCText PliantExport PliantFormat PliantHost PliantImport PliantInterpret PliantIR
  PliantKernel PliantNpy PliantOptimize PliantPlan PliantTask)
