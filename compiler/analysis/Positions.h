#pragma once

#include "compiler/ir/Graph.h"

namespace pliant {

/// Whether it is one of the gathers that pack a batch's live positions, or put them back among the padding. It cannot
/// fail, and costs one test for a whole vector, so kernels take it as they do a view.
inline bool movesPositions(Operation *op) {
  auto gather = llvm::dyn_cast_if_present<graph::GatherOp>(op);
  return gather && gather.getOrZero();
}

} // namespace pliant
