#pragma once

#include "compiler/ir/Graph.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace pliant {

/// Writes `simpler` for the atom `size` in all but the checks, if one that comes before any kernel requires the two to
/// be equal. Returns whether it has.
bool replaceCheckedSize(mlir::func::FuncOp main, Dim size, Dim simpler);

} // namespace pliant
