// A *pivot* is a number that is taken from each element of a row before the row is summed for its mean.
//
// The rounding of a sum grows with its terms, so the mean of a row with a large offset may miss by more than the row's
// spread, and a norm then blows that error up to ±1. With the offset taken off first, a constant row sums to exactly 0.
#pragma once

#include "compiler/ir/Builder.h"

namespace pliant {

/// A finite pivot for each row of `x` along `axes`, which stay with size 1. It reads two elements of the row: where
/// they are close it is one of them, and otherwise 0, so that an outlier never costs the other elements their low bits.
Value choosePivot(GraphBuilder &b, Value x, ArrayRef<int64_t> axes);

/// Whether `choosePivot` made it.
bool isPivot(Value value);
/// Whether `op` takes a pivot from its first operand, or adds one back.
bool appliesPivot(Operation *op);

} // namespace pliant
