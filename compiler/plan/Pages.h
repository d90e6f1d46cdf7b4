#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Reads each cache of a state through a graph.pages, with a table for each length, if the CPU runs the whole model.
void pageCaches(mlir::ModuleOp module);

} // namespace pliant
