pliant_mlir_library(PliantTask LINK PliantConfig ${CMAKE_DL_LIBS})
