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

/// Added to an f32 below 2^22 in magnitude, this leaves the nearest integer in the lowest bits.
inline constexpr double kRoundingAddend = 0x1.8p23;

/// Bytes as the step fold-requantization makes them: `input` is clamped, rounded by that addend, and moved by `zero`.
struct NearestCodes {
  /// Only if the limits keep it within the range of its type.
  static std::optional<NearestCodes> match(Value codes);

  Value input;
  double least, most, zero;
};

} // namespace pliant
