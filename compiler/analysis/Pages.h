// Page tables, which say only where a cache lies, and are hidden from users.
#pragma once

#include "compiler/ir/Graph.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace pliant {

/// Whether it is such an argument of the main function.
bool isPageTable(Value value);

/// A copy of an outlined function that reads its caches as they lie. Its tables are left unused.
mlir::OwningOpRef<mlir::func::FuncOp> withoutPages(mlir::func::FuncOp function);

} // namespace pliant
