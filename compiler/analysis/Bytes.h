// Kernels that read quantised tensors as bytes, and widen them in registers.
#pragma once

#include "compiler/ir/Graph.h"

namespace pliant {

/// Whether it is a cast of bytes to a wider type, perhaps less one number and times another. Its readers had better
/// each compute that than read four times as much memory.
bool isWidenedBytes(Value value);

/// A depthwise convolution of widened bytes.
bool isByteStencil(Operation *op);

/// That, or a byte product. `op` may be null.
bool sumsCodes(Operation *op);

} // namespace pliant
