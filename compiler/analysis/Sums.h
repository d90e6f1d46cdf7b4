#pragma once

#include "compiler/ir/Graph.h"

#include "mlir/IR/TypeUtilities.h"

namespace pliant {

/// A float's rounding error grows with the sum that it joins, so generators add up at most this many terms in a row. A
/// longer sum is made of blocks, each of which starts from 0.
inline constexpr int64_t kLongestSum = 4096;

/// Whether a sum of this many terms may need blocks.
inline bool isLongSum(Type element, Dim terms) {
  return mlir::getElementTypeOrSelf(element).isFloat() && !provablyLessEqual(terms, kLongestSum);
}

} // namespace pliant
