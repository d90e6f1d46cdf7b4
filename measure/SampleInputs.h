#pragma once

#include "measure/Runtime.h"

namespace pliant::measure {

/// Adds an array for each input that `given` lacks. Floats are random in [-1, 1), the same on every call. Integers are
/// 1 and booleans true, which suits most token ids and masks.
///
/// A dimension takes its size from a given array, or else from `sizes`, or else it has its typical size, or else the
/// allowed one nearest to 1. Throws a RuntimeError if `sizes` names a dimension that the model lacks, or contradicts a
/// given array.
Feed completeFeed(const pliant_model &model, Feed given, const Sizes &sizes);

} // namespace pliant::measure
