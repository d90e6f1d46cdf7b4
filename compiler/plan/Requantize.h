#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Where scaled sums of a byte product are quantised again, gathers all the scales, biases and zero points on the way
/// into one factor for each tensor and one offset. Written out, that arithmetic takes longer than a short sum.
void foldRequantization(mlir::ModuleOp module);

} // namespace pliant
