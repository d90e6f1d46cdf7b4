pliant_mlir_library(PliantQuantize LINK PliantPlan)
# It visits every weight many times.
set_source_files_properties(Rounding.cpp PROPERTIES COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)
