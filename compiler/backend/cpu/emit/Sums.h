// Loops whose bodies only add to the values that they carry. A long one runs in blocks, as kLongestSum says.
#pragma once

#include "compiler/analysis/Sums.h"
#include "compiler/backend/cpu/emit/Emitter.h"

namespace pliant::cpu {

/// Adds terms [first, end) to `sums`.
using AddRange = llvm::function_ref<Values(Dim first, Dim end, ValueRange sums)>;

/// Has `add` cover [begin, end), which lies within [0, extent), at most `block` at a time.
Values sumInBlocks(Emitter &emit, Dim begin, Dim end, Dim extent, int64_t block, ValueRange sums, AddRange add);

/// As Emitter::loop and Emitter::loopNest.
Values sumLoop(Emitter &emit, Dim begin, Dim end, Dim extent, ValueRange sums, Emitter::Body body);
Values sumNest(Emitter &emit, ArrayRef<Dim> shape, ValueRange sums, llvm::function_ref<Values(Index, ValueRange)> body);
/// As Emitter::vectorLoop, over the whole axis.
Values sumVectors(Emitter &emit, Dim extent, int64_t copies, ValueRange sums, Emitter::Body body);

/// Each of `sums` plus the part in the same place.
Values addEach(Emitter &emit, ValueRange sums, ValueRange parts);

} // namespace pliant::cpu
