#pragma once

#include "compiler/config/Providers.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace pliant::importer {

/// Applies the uses of --state. A cache then arrives with room to spare, and its output holds only what is new.
void declareState(mlir::func::FuncOp main, const Texts &declarations);

} // namespace pliant::importer
