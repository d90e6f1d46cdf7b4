// Attention's two products in bfloat16. A step of either is then two terms of its sum, which share a word.
#pragma once

#include "compiler/backend/cpu/generators/Scores.h"

namespace pliant::cpu {

/// What multiplies in this variant: bfloat16 where the op allows it and the target gains, and else `kMultiplyAdd`.
/// Throws a CompileError if the configuration names an instruction that is not legal.
const Dot *attentionDot(const Kernel &kernel, graph::AttentionOp op, const Scores &scores);

/// Stores a vector of f32, rounded, from element `offset` on in `row`, which is taken as bfloat16.
void storeHalves(Kernel &kernel, const Buffer &row, Dim offset, Value floats);

/// Rounds the first `steps` steps of some vectors of panels, and joins each two in a word, in place.
void pairSteps(Kernel &kernel, const Buffer &panels, Dim vectors, Dim steps, Dim capacity);

/// One row of weights, and the paired panels of the values that it is multiplied by.
struct HalfMix {
  const Dot *dot;
  Buffer weights, panels, sums;
  Dim vectors, keys;
  int64_t passSteps;
};

/// Sums the keys [begin, end) that are visible. The bits are those that tiles give if the other values are finite.
void mixVisibleHalves(Kernel &kernel, const HalfMix &mix, Dim begin, Dim end, llvm::function_ref<Value(Dim)> isVisible);

} // namespace pliant::cpu
