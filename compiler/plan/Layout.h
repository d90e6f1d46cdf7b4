#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Keeps what lies between convolutions channel-last, so that the transposes around them cancel, and pads the input of
/// a convolution with few channels in memory, so that a whole row of taps is one contiguous run.
void chooseLayouts(mlir::ModuleOp module);

} // namespace pliant
