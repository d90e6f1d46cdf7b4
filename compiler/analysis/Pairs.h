// Two matmuls of one input, such as a gate and what it gates, are written as one with a batch of two, which a slice for
// each takes apart. Where both slices feed the same element, one kernel computes them and stores neither.
#pragma once

#include "compiler/ir/Graph.h"

namespace pliant {

/// Whether it is such a matmul, with no users but its two slices.
bool isPair(Operation *op);

/// Whether it is one of those slices.
bool isHalfOfPair(Operation *op);

} // namespace pliant
