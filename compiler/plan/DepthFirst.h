#pragma once

#include "compiler/ir/Graph.h"

namespace pliant {

/// The depthwise convolution or pool that alone reads `conv`'s result, after any maps, if it pays to compute the two
/// line by line in one kernel. Null otherwise.
Operation *findDepthFirstConsumer(graph::ConvOp conv);

} // namespace pliant
