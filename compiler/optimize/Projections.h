#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Makes one matmul of those that project the same input by constant weights for attention, such as Q, K and V.
void mergeProjections(mlir::ModuleOp module);

} // namespace pliant
