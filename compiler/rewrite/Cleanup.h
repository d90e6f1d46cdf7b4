#pragma once

#include "mlir/IR/Operation.h"

namespace pliant {

/// Erases the pure ops within `root` whose results nothing uses.
void eraseDeadOps(mlir::Operation *root);
/// The same, and then merges equal ones.
void removeRedundantOps(mlir::Operation *root);

} // namespace pliant
