#pragma once

#include "compiler/ir/Graph.h"

namespace pliant {

/// The last map through which all of a contraction's result flows, with only maps and views that keep the last axis in
/// place before it. Null if there is none.
Operation *findEpilogueEnd(Operation *contraction);

} // namespace pliant
