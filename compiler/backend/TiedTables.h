#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Where a CPU kernel gathers from a table that a matmul holds in a layout of its own, as a language model's output
/// layer does, has the gather read that layout. The table is then stored once. The weights must have been packed.
void shareTiedTables(mlir::ModuleOp module);

} // namespace pliant
