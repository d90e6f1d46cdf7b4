pliant_mlir_library(PliantImport PRECOMPILE Node.h PLAIN Node.cpp
  LINK PliantCodegen PliantRewrite PliantInterpret PliantNpy PliantOnnxProto crypto)
# Nothing refers to a family of operators by name, so the linker must be told to keep them.
set_property(TARGET PliantImport APPEND PROPERTY INTERFACE_LINK_OPTIONS
  "LINKER:--whole-archive,$<TARGET_FILE:PliantImport>,--no-whole-archive")
