#pragma once

#include "compiler/ir/Graph.h"

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Keeps what lies between convolutions channel-last, so that the transposes around them cancel, and pads the input of
/// a convolution with few channels in memory, so that a whole row of taps is one contiguous run.
void chooseLayouts(mlir::ModuleOp module);

/// The pad that gives a convolution's input just what its taps reach, so that it needs no padding of its own.
struct Reach {
  explicit Reach(graph::ConvOp conv);
  Shape low, shape;
};

} // namespace pliant
