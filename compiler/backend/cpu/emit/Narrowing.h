// AVX2 takes four shuffles to truncate a vector of words to bytes, but its instructions that saturate do the clamping
// too.
#pragma once

#include "compiler/backend/cpu/emit/Kernel.h"

namespace pliant::cpu {

/// A vector of `codes`, if that is the last map that the step fold-requantization writes and the target is such.
/// Otherwise null.
Value emitSaturatedCodes(Kernel &kernel, graph::MapOp codes, ArrayRef<Dim> index);

} // namespace pliant::cpu
