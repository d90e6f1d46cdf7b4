#pragma once

#include "compiler/ir/Builder.h"

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Where scaled sums of a byte product are quantised again, gathers all the scales, biases and zero points on the way
/// into one factor for each tensor and one offset. Written out, that arithmetic takes longer than a short sum.
void foldRequantization(mlir::ModuleOp module);

/// For f32 below 2^22 in magnitude: the nearest integer as an i32, plus a constant whose lowest 22 bits are 0.
Value bitsOfNearest(GraphBuilder &b, Value x);

} // namespace pliant
