#pragma once

#include "compiler/config/Providers.h"

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Reads each cache of a state through a graph.pages, with a table for each length and device. The cache, its table and
/// its output then lie on the device that reads it. The caches of a length stay in one piece on the host if two devices
/// read one of them, and so do all if the model has an engine.
///
/// If `precision` names a type of 16 bits, an accelerator keeps the f32 caches of its products in that.
void pageCaches(mlir::ModuleOp module, Precision precision);

} // namespace pliant
