#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Turns a concat of contractions' results into a chain of inserts, so that each writes its part in place.
void writeConcatsInPlace(mlir::ModuleOp module);

} // namespace pliant
