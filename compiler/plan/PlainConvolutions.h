#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Winograd's method leaves noise of either sign where the plain formula gives exactly 0, or an exact integer. That
/// does no harm in a trained layer. This keeps it from the CPU's other convolutions: those with a filter that somebody
/// designed, and those whose result reaches a function that jumps or has a pole at 0.
void markPlainConvolutions(mlir::ModuleOp module);

} // namespace pliant
