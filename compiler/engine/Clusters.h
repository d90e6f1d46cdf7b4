#pragma once

#include "compiler/ir/Graph.h"

#include "llvm/ADT/SetVector.h"

namespace pliant {

struct Cluster {
  /// In program order. Constants and views among them may be needed elsewhere too, and are only to be copied.
  llvm::SetVector<Operation *> ops;
  /// Those whose results the call replaces.
  SmallVector<Operation *> owned;
  /// The call goes before this op.
  Operation *next = nullptr;
};

/// Reorders a block so that the ops that `takes` accepts form as few clusters as can be without a cycle: each runs as
/// early as its operands, and the checks on its sizes, allow.
std::vector<Cluster> formClusters(mlir::Block &block, llvm::function_ref<bool(Operation *)> takes);

} // namespace pliant
