#pragma once

#include "measure/Runtime.h"

namespace pliant::measure {

/// Calls `visit(port, position, axis)` on each dynamic axis of each input.
template <typename Visit>
void forEachDynamicAxis(const pliant_model &model, Visit visit) {
  for (size_t i = 0; const pliant_port *port = pliant_model_input(&model, i); ++i)
    for (size_t position = 0; const pliant_axis *axis = pliant_port_axis(port, position); ++position)
      if (axis->size < 0)
        visit(port, position, *axis);
}

/// Adds an array for each input that `given` lacks. Floats are random in [-1, 1), the same on every call. Integers are
/// 1 and booleans true, which suits most token ids and masks.
///
/// A dimension takes its size from a given array, or else from `sizes`, or else it has its typical size, or else the
/// allowed one nearest to 1. Throws a RuntimeError if `sizes` names a dimension that the model lacks, or contradicts a
/// given array.
Feed completeFeed(const pliant_model &model, Feed given, const Sizes &sizes);

} // namespace pliant::measure
