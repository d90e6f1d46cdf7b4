// Which candidates to try next.
#pragma once

#include "measure/tune/State.h"

namespace pliant::tune {

struct Proposal {
  Move move;
  double hope; ///< The share of the site's time that it is expected to save.
};

/// Gives configurations for a site at a shape, in any order. Those that it has tried are passed over.
using Proposer = std::function<std::vector<Proposal>(const Site &, const Workload &)>;

/// The moves from a site's best. Their hopes start from the generator's cost model, and follow what the same move has
/// done on this site and on others.
std::vector<Proposal> proposeMoves(const State &state, const Site &site, const Workload &workload);

} // namespace pliant::tune
