// Works backwards from the outputs for the tensors of which only some positions are read. Those positions are *live*.
#pragma once

#include "compiler/optimize/padding/Sequence.h"

namespace pliant::padding {

/// An operand of a pooling, which needs it only where `grid` is true.
struct Pooled {
  mlir::OpOperand *use;
  Layout layout;
  Value grid;
  /// Whether it takes the other positions too, if only to multiply them by 0 or to lower them.
  bool passesNansOn() const;
};

class Reads {
public:
  explicit Reads(const Sequence &sequence);

  /// The layouts in which only the live positions of a heavy tensor are read. Scores have two: by query and by key.
  ArrayRef<Layout> sparseLayoutsOf(Value tensor) const;
  /// The layout of an attention whose queries are the sequence's positions, if only the live ones are read.
  std::optional<Layout> liveQueriesOf(graph::AttentionOp attention) const;
  /// Builds the grid of live positions, before the sequence's start. It gives the masked attentions their key ranges.
  Value buildLive() const;

  /// What reads the padding of the last linear layer that needs all its positions. Null if none does.
  mlir::OpOperand *denseUse = nullptr;
  SmallVector<Pooled> pooled;

private:
  SmallVector<Layout, 2> layoutsReadBy(mlir::OpOperand &use);

  const Sequence &sequence;
  llvm::DenseMap<Value, SmallVector<Layout, 2>> sparse;
};

} // namespace pliant::padding
