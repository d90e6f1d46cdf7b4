#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// After fusion: gives every value its memory space, and copies it to each other device that reads it, once. The main
/// function's own arguments and results are on the host. A program with no accelerator or engine is left as it is.
void insertTransfers(mlir::ModuleOp module);

} // namespace pliant
