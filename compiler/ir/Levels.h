// Weights whose codes of four bits stand for any 16 values, and not for evenly spaced ones.
#pragma once

#include "compiler/ir/Graph.h"

namespace pliant {

inline constexpr int64_t kLevels = 16;
/// On a `graph.unpack` of four bits: an array of kLevels f32. Each code is replaced by its entry, ahead of all else.
inline constexpr llvm::StringLiteral kLevelsAttr = "levels";

/// Null if it has none.
inline mlir::DenseF32ArrayAttr levelsOf(graph::UnpackOp op) {
  return op->getAttrOfType<mlir::DenseF32ArrayAttr>(kLevelsAttr);
}

} // namespace pliant
