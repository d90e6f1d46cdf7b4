// The shapes at which `pliant verify` makes up inputs.
#pragma once

#include "compiler/config/Providers.h"
#include "measure/Runtime.h"

#include <set>

namespace pliant::tool {

/// Sets of sizes that catch different faults: ones, small and distinct, a tail after whole vectors, whole vectors, and
/// the typical. With `large`, sizes for a model that takes none of those. `asked` overrides the model's own ranges.
std::set<measure::Sizes> trialSizes(const pliant_model &model, const std::map<std::string, DimRange> &asked,
                                    bool large);

} // namespace pliant::tool
