// The parts that attention operators are made of. Heads are [batch, heads, positions, size].
#pragma once

#include "compiler/import/ops/Operators.h"

namespace pliant::importer {

/// From [batch, positions, heads*size], and back.
Tensor splitHeads(Tensor x, Dim heads);
Tensor mergeHeads(Tensor x);
/// Queries, keys and values of these widths, from a tensor that has them side by side.
std::array<Tensor, 3> splitProjections(Tensor all, ArrayRef<Dim> widths);
/// Repeats each head for its neighbours, until there are `heads`.
Tensor shareHeads(Tensor x, Dim heads);
/// Appends `x` to a cache, if there is one.
Tensor afterCache(std::optional<Tensor> past, Tensor x);

/// The scaled products of queries and keys. A `scale` of 0 stands for the usual one.
Tensor scoresOf(Tensor queries, Tensor keys, double scale);
/// A `cap` of 0 is none.
inline Tensor softcapped(Tensor scores, double cap) { return cap > 0 ? tanh(scores * (1 / cap)) * cap : scores; }
/// The sums of `values` under `weights`, which are [batch, heads, queries, keys].
Tensor weigh(Tensor weights, Tensor values);

/// The run of keys that each query may attend. Its ends are int64, and broadcast against the scores.
struct Visible {
  void from(Tensor key) { first = first ? maximum(*first, key) : key; }
  void upTo(Tensor key) { last = last ? minimum(*last, key) : key; }
  /// Whether each of the scores lies in the run, of which at least one end must be set.
  Tensor holds(Tensor scores) const;
  /// Puts minus infinity outside the run.
  Tensor hideRest(Tensor scores) const;

  std::optional<Tensor> first, last;
};

/// Turns pairs of the first elements of each head. The angles are [batch or 1, positions, pairs].
Tensor rotate(Tensor x, Tensor cosines, Tensor sines, bool interleaved);
/// The same at `positions`, which are [batch or 1, positions]. The node's inputs from `firstTable` on are the cosines
/// and the sines for each position.
Tensor rotateAt(Node &node, Tensor x, Tensor positions, size_t firstTable, bool interleaved);

} // namespace pliant::importer
