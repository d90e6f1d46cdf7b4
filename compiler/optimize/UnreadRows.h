#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Where all the users of a value take the same slice of it, computes only that slice. A classifier that reads one
/// token so skips the others in its last layer.
void skipUnreadRows(mlir::ModuleOp module);

} // namespace pliant
