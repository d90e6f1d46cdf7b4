#pragma once

#include "compiler/ir/Graph.h"

namespace pliant::quantize {

/// For a tensor that is about to be rounded to 8 bits: replaces each erf that serves it alone, as a GELU's does, with a
/// polynomial that takes a third of the instructions.
void roughenErfBefore(Value rounded);

} // namespace pliant::quantize
