// The steps that keep a model from computing its padding. docs/padding.md says how they work.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Makes outputs 0 at the positions that their mask hides, and leaves those out of the range of a whole tensor that is
/// quantised. Throws a CompileError if the model has no such mask.
void zeroPadding(mlir::ModuleOp module);

/// Computes only the positions on which some output depends, and notes in the module what it did, or why it could not.
/// Returns whether any are skipped.
bool skipPadding(mlir::ModuleOp module);

} // namespace pliant
