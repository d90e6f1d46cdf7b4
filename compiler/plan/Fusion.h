#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Groups the main function's ops into kernels and outlines them. What remains there is calls, reshapes (which alias),
/// checks, control flow, and expressions of constants.
void fuse(mlir::ModuleOp module);

} // namespace pliant
