#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Folds small constants, merges views, moves broadcasts after the arithmetic on them, and drops what is dead or
/// repeated. Large constant expressions stay as they are, to be evaluated while the artifact is written.
void simplify(mlir::ModuleOp module);

} // namespace pliant
