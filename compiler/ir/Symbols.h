// Which symbols a piece of IR uses, and how an outlined function gets them.
#pragma once

#include "compiler/ir/Attributes.h"
#include "compiler/ir/Graph.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <unordered_map>

namespace pliant {

/// The symbols in the types and attributes of `op` and all within it, each once and in canonical order.
Shape symbolsIn(Operation *op);

/// Rewrites each Dim in the types and attributes of `op` and all within it. Symbols that `names` lacks stay.
void renameSymbols(Operation *op, const std::unordered_map<Dim, Dim> &names);

/// The fresh symbols of a bind, a branch or a loop. None for any other op.
ArrayRef<Dim> symbolsDefinedBy(Operation *op);

/// The symbols of an outlined function's trailing parameters.
Shape freeSymbolsOf(mlir::func::FuncOp function);

/// Whether the interpreter can compute it when compiling: it needs no argument, no symbol and no branch.
bool dependsOnConstantsAlone(Value value);

} // namespace pliant
