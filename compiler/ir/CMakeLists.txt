pliant_mlir_library(PliantIR LINK PliantShape PliantConfig)
# Graph.h is precompiled, so warnings and the linter see it only here.
set_source_files_properties(Symbols.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
pliant_tablegen(PliantIR Graph graph Dialect Enums Types Attrs Ops)
pliant_tablegen(PliantIR Plan plan Dialect Attrs Ops)
pliant_tablegen(PliantIR TensorRt tensorrt Dialect Ops)
pliant_tablegen(PliantIR Pliant pliant Dialect Attrs Ops)
