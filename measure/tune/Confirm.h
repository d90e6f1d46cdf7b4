// What follows the search: the winners run together, against the untuned model. Each stage ends when its time is up.
#pragma once

#include "measure/tune/State.h"

namespace pliant::tune {

/// Reverts each site that is not faster there, and all of a shape whose whole run is slower or has other outputs.
void confirm(State &state);

/// Reverts each site that is slower on this rig's threads.
void confirmOn(State &state, Rig &rig);

/// Extends each site's range of extents towards smaller and larger shapes, for as long as its best is right and no
/// slower there.
void widen(State &state);

} // namespace pliant::tune
