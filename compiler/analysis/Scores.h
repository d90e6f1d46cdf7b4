// An attention as fused kernels see it: a scaled product of queries and keys, in rows and heads, which terms then
// change.
#pragma once

#include "compiler/analysis/LibraryForm.h"

namespace pliant {

struct Scores {
  /// Nothing if they are not of this form.
  static std::optional<Scores> of(graph::AttentionOp attention);

  /// The element that belongs to the score at `loops`, in a tensor with as many as the scores have or with one for
  /// each query.
  Element elementOf(Value tensor) const;
  /// An addend that differs from head to head is a *bias*. Any other, and each condition, is a *mask*.
  bool isBias(Value addend) const { return variesWith(elementOf(addend), loops[1]); }

  graph::AttentionOp attention;
  graph::MatmulOp product;
  Shape shape; ///< [rows, heads, queries, keys]
  Index loops;
  double scale = 1;
  Value scaled; ///< What they are before any term.
  SmallVector<Value> addends;
  /// A score is replaced where one of these is not as its flag says.
  SmallVector<std::pair<Value, bool>> conditions;
};

/// How cuDNN could read an attention's queries, keys or values.
struct HeadsInMemory {
  LibraryTensor tensor;
  Source source;
};

/// With a `live` count, it must be a tensor of that many packed positions. Nothing if no layout fits.
std::optional<HeadsInMemory> findHeads(const Scores &scores, Role role, std::optional<Dim> live);

/// Whether the keys and the values are 0 at all but the `live` positions, so that packing and spreading them again
/// changes neither. That only live queries are read does not show this, since they may attend to padding.
bool hasOnlyLiveKeys(const Scores &scores, Dim live);

/// The `graph.pack` that alone reads an attention's result, through views. Null if there is none.
graph::PackOp findPackOf(graph::AttentionOp attention);

/// cuDNN's call, without what a `graph.spans` adds to it. It is ragged if the result is packed.
std::optional<LibraryForm> formOfScores(const Scores &scores);

/// The strides for which a ragged form needs a line of starts, each once.
SmallVector<int64_t> raggedStepsOf(const LibraryForm &form);

/// The whole call, for an attention that has a `graph.spans`.
std::optional<LibraryForm> formOfAttention(graph::AttentionOp attention);

/// With fewer, most of a tile of cuDNN's is idle, and a decoder would need a new plan for each token.
inline constexpr int64_t kLeastLibraryQueries = 16;

} // namespace pliant
