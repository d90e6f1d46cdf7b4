// Arithmetic on bfloat16, in each target's instructions. A word holds two of them, the earlier in its lower half.
#pragma once

#include "compiler/kernel/Kernel.h"

namespace pliant::kernel {

/// One half of each word, as an f32.
Value widenHalf(Emitter &emit, Value words, int64_t member);

/// A vector of f32, rounded to nearest even, as i16. A subnormal may become 0.
Value roundToHalves(Kernel &kernel, Value floats);

/// Adds to each f32 of `total` the products of both halves of the words in that lane. Subnormals may count as 0.
Value dotHalves(Kernel &kernel, Value left, Value right, Value total);

} // namespace pliant::kernel
