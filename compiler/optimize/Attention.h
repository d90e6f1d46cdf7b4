#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Turns each product of a softmax over the last axis with some values into `graph.attention`, whether the softmax was
/// one operator or written out. How the scores are made does not matter here; fusion pulls in what it can.
void recognizeAttention(mlir::ModuleOp module);

} // namespace pliant
