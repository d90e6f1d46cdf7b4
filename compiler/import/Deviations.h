#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace pliant::importer {

/// Makes `x - mean(x)` and `mean(x*x) - mean(x)*mean(x)` exactly 0 for a constant row, and as accurate for a row with a
/// large offset as for one without, however the source spells them. Neither changes when a number is taken from the
/// whole row, so both are computed from `x` less a pivot (see ir/Pivots.h). It leaves dead ops behind.
void pivotDeviations(mlir::func::FuncOp function);

} // namespace pliant::importer
