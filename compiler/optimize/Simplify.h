#pragma once

#include "compiler/ir/Builder.h"

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Folds small constants, merges views, moves broadcasts after the arithmetic on them, and drops what is dead or
/// repeated. Large constant expressions stay as they are, to be evaluated while the artifact is written.
void simplify(mlir::ModuleOp module);

/// The result of a map, computed only once along each axis on which every operand repeats. Null if there is none.
Value narrowMap(GraphBuilder &b, Operation *op);

} // namespace pliant
