#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Makes one matmul of those that project the same input by constant weights for attention, such as Q, K and V.
/// Two that meet in one epilogue, such as gate and up, become a pair; see Pairs.h.
void mergeProjections(mlir::ModuleOp module);

} // namespace pliant
