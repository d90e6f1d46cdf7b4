#pragma once

#include "compiler/ir/Attributes.h"
#include "compiler/ir/Graph.h"

namespace pliant {

/// A depthwise convolution, or a window over the spatial axes of a channel-last tensor: each channel of a pixel comes
/// from the same channel of a few pixels near it. The lists have an entry for each spatial axis.
struct Stencil {
  static std::optional<Stencil> match(Operation *op);

  Value input() const { return op->getOperand(0); }
  Value output() const { return op->getResult(0); }
  /// Where a tap of an output position lies in the input.
  Dim source(size_t axis, Dim position, Dim tap) const {
    return position * strides[axis] + tap * dilations[axis] - low[axis];
  }

  Operation *op;
  SmallVector<int64_t> taps;
  ArrayRef<int64_t> strides, dilations;
  ArrayRef<Dim> low;
};

/// A convolution with one input channel in each of several groups. It is bound by memory, and its filter is small.
bool isDepthwise(Operation *op);

/// Whether Winograd's method applies to it, and is worth its transforms.
bool suitsWinograd(graph::ConvOp conv);

} // namespace pliant
