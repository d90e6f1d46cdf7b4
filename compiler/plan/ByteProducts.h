#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Makes a byte product of each matmul and convolution on the CPU whose operands are both bytes less a zero point, be
/// they scaled to floats or not.
void multiplyBytes(mlir::ModuleOp module);

} // namespace pliant
