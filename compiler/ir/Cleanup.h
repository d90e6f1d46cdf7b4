#pragma once

#include "mlir/IR/Operation.h"

namespace pliant {

/// Merges equal pure ops within `root`, and erases those whose results nothing uses.
void removeRedundantOps(mlir::Operation *root);

} // namespace pliant
