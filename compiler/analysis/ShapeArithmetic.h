#pragma once

#include "compiler/ir/Graph.h"

namespace pliant {

inline bool isTensorOp(Operation *op) {
  return isa<graph::GraphDialect>(op->getDialect()) && mlir::isPure(op) && !isa<graph::SymbolOp>(op);
}

/// The ops that make a few numbers out of a few inputs and sizes, for no other purpose than to decide shapes.
llvm::DenseSet<Operation *> findShapeArithmetic(Operation *function);

} // namespace pliant
