// The tensors of a model that have the same positions, such as all the layers of one encoder.
#pragma once

#include "compiler/optimize/Masks.h"
#include "compiler/optimize/padding/Layout.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/MapVector.h"

namespace pliant::padding {

struct Sequence {
  /// The rows of the batch, and the length that they are padded to.
  Shape grid;
  /// Of each tensor that is linked to its keys by ops that keep positions apart.
  llvm::DenseMap<Value, Layout> layouts;
  /// The attentions whose keys are its positions, and whose masks tell those apart by the model's inputs.
  llvm::MapVector<Operation *, Mask> masked;
  /// The inputs that those masks are made from.
  llvm::SetVector<Value> maskInputs;
  /// Its first product. Whatever says which positions are live must be computed before this.
  Operation *start = nullptr;
  /// The first op after that which nothing can be moved past, such as a loop.
  Operation *end = nullptr;
  /// What is computed from a product.
  llvm::DenseSet<Value> heavy;

  std::optional<Layout> layoutOf(Value tensor) const;
  /// Whether `value`, and what is built from it just before `user`, could be computed before `start`.
  bool isEarly(Value value, Operation *user) const { return user->isBeforeInBlock(end) && inputsBehind(value); }
  /// The layout of the scores of one of `masked`, with its keys for positions.
  Layout keysOf(graph::AttentionOp attention) const;
};

/// Calls `visit`, which may rewrite the function, for each sequence that has a mask. Attention inside a branch or a
/// loop is passed over.
void forEachSequence(mlir::func::FuncOp main, llvm::function_ref<void(Sequence &)> visit);

/// Whether it is one matrix times another, as a linear layer is.
bool isPlainMatmul(Operation *op);

/// Moves what `value`, which is early, is computed from to before `place`, with the checks that vouch for its sizes.
void computeBefore(Value value, Operation *place);

} // namespace pliant::padding
