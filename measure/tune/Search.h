#pragma once

#include "measure/tune/Proposals.h"

namespace pliant::tune {

/// Races candidates against each site's best until the stage's time is up, or nothing is left to try. Shapes get equal
/// time, and within one the sites get candidates by their share of its time. `afterRound` is told whether any site has
/// a new best.
void search(State &state, const Proposer &propose, const std::function<void(bool)> &afterRound);

} // namespace pliant::tune
