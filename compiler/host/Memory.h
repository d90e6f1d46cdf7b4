#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Turns the main function into the host program: each call becomes a launch into an output or into an arena.
///
/// Intermediates whose lives do not overlap share a slot of the arena, at an offset that is a Dim. Each op that defines
/// symbols starts a new phase with an arena of its own, and so does each branch.
void planMemory(mlir::ModuleOp module);

} // namespace pliant
