// How far an array is from what it should be.
#pragma once

#include "compiler/support/Npy.h"

namespace pliant::measure {

struct Difference {
  /// The greatest |got - expected| / (|expected| + typical), where `typical` is the median magnitude of the expected
  /// elements that are finite and not 0. Infinite for a wrong integer, infinity or NaN. Neighbouring values of a float
  /// of 16 bits or fewer count as equal, because either may be the rounding of a right result.
  double error = 0;
  std::string where; ///< The worst element and its two values, for people.
};

/// `got` has the type and shape of `expected`. With `zerosAreFree`, an expected 0 matches anything.
Difference compare(const std::byte *got, const NpyArray &expected, bool zerosAreFree = false);

/// Such as "float32[2, 3]".
std::string describeType(format::ElementType type, std::span<const int64_t> shape);

bool holdsNan(const NpyArray &array);

} // namespace pliant::measure
