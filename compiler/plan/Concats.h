#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Turns a concat of contractions' results into a chain of inserts, so that each writes its part in place. So too one
/// of very many parts with sizes of their own, a few parts at a time.
void writeConcatsInPlace(mlir::ModuleOp module);

} // namespace pliant
