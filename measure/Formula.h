// Turning the formulas in an artifact's description into numbers for one run.
#pragma once

#include "measure/Runtime.h"

#include <optional>

namespace pliant::measure {

/// The size of each dynamic dimension of the inputs, in a feed that the model accepts.
Sizes sizesIn(const pliant_model &model, const Feed &feed);

/// The value of a serialised Dim. Nothing if the text is not one, or if it depends on a symbol that `sizes` lacks, as
/// one that the data decides.
std::optional<int64_t> evaluate(std::string_view formula, const Sizes &sizes);

} // namespace pliant::measure
