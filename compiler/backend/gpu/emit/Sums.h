// Sums, and the other combinations, that one thread makes. A long sum runs in blocks, as kLongestSum says.
#pragma once

#include "compiler/analysis/Sums.h"
#include "compiler/backend/gpu/emit/Scalars.h"

namespace pliant::gpu {

/// Combines one step's term into the variable `total`.
using AddStep = llvm::function_ref<void(Dim step, const Text &total)>;

/// Of the steps from `start` up to `length`, `stride` apart. Returns the variable that holds the outcome.
Text combineSteps(Code &code, graph::Combiner combiner, Type element, Dim length, AddStep add, Dim start = 0,
                  int64_t stride = 1);
/// Of every index of `shape`, the last axis innermost.
Text combineNest(Code &code, graph::Combiner combiner, Type element, ArrayRef<Dim> shape,
                 llvm::function_ref<void(const Index &, const Text &total)> add);

} // namespace pliant::gpu
