#pragma once

#include "compiler/optimize/Masks.h"

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Gives each `graph.attention` whose scores are masked the range of keys that each query sees. The mask stays in the
/// scores.
void findKeyRanges(mlir::ModuleOp module, SoftMasks soft);

/// The same for one, in place of any ranges that it has. Returns which queries are *blind*, with the shape of those
/// ranges: all their keys are masked, so they see them all or, if the mask is infinite, none.
Value giveKeyRanges(graph::AttentionOp attention, const Mask &mask);

} // namespace pliant
