#pragma once

#include "compiler/config/Providers.h"

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Gives each op of a node that --place matches a kPinAttr, and the module a kUnpinnedAttr for --target. Of several
/// patterns that match, the one with the most plain characters wins, and then the last. Throws a CompileError for one
/// that matches no node, or whose device has no target.
void pinNodes(mlir::ModuleOp module, const DeviceOptions &options);

} // namespace pliant
