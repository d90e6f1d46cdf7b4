#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Makes a `graph.unpack` of each constant, dequantised matrix that a matmul on the CPU multiplies by. Only those
/// matmuls keep their `lhs_as`.
void keepWeightsCoded(mlir::ModuleOp module);

} // namespace pliant
