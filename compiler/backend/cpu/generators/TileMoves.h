// The moves that every generator with a register tile offers the tuner.
#pragma once

#include "compiler/backend/Generator.h"

namespace pliant::cpu {

/// Other tiles that fit the registers, for a product of these sizes, and other forms of the loop over its sum.
void offerTiles(Moves &moves, int64_t rows, int64_t columns, const Target &target);
/// Those of the heuristic's variants that pack in another way.
void offerPackings(Moves &moves, ArrayRef<Variant> variants);

} // namespace pliant::cpu
