// Which keys the scores of an attention hide, as boolean tensors.
#pragma once

#include "compiler/ir/Graph.h"

namespace pliant {

/// A *hard* mask lowers a score so far that its weight is exactly 0 beside any that is not lowered.
inline constexpr double kHardMask = -1e30;
/// A *soft* one lowers it by about 1e4 or more. It hides a key only beside one that is lowered less than `kNoMask`.
inline constexpr double kSoftMask = -9900, kNoMask = -100;

/// Which soft masks count. Those that are not made from the model's inputs never do.
enum class SoftMasks : uint8_t {
  None,
  Stated, ///< Those that an attention operator applies itself.
  All,
};

struct Mask {
  /// False at each key that is masked. It has the shape of the scores.
  Value visible;
  /// Unless this is null, a query's masked keys are hidden only if this is true at some key of that query. If a finite
  /// number lowers all of a query's scores, they still share its weight.
  Value outweighs;
};

/// Builds the mask just before `attention`. Nothing if it has none, or if that cannot be told.
std::optional<Mask> findMask(graph::AttentionOp attention, SoftMasks soft);

inline bool isProduct(Value value) {
  return llvm::isa_and_present<graph::MatmulOp, graph::ConvOp, graph::AttentionOp>(value.getDefiningOp());
}

/// The inputs of the model whose elements `value` is computed from. Nothing if a product lies on the way.
std::optional<SmallVector<Value>> inputsBehind(Value value);

} // namespace pliant
