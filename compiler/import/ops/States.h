// Linear attention: a matrix of state for each head, which each token decays, corrects, adds to and reads.
#pragma once

#include "compiler/import/Tensor.h"

namespace pliant::importer {

/// For each token in turn:
///
///   state  = exp(decay) * state
///   update = rate * (value - key . state), or just the value if there is no rate
///   state  = state + outer(key, update)
///   output = query . state
///
/// Sequences are [batch, heads, tokens, size]. There may be several heads of queries for each of the others.
struct StateUpdates {
  struct Result {
    Tensor outputs, state;
    std::optional<Tensor> history = std::nullopt; ///< The state after each token, along a new first axis.
  };
  /// `initial` is [batch, heads, size of a key, size of a value].
  Result run(Tensor initial, bool wantsHistory = false) const;

  Tensor queries, keys, values;
  std::optional<Tensor> decay = std::nullopt; ///< Of size 1, or that of a key.
  std::optional<Tensor> rate = std::nullopt;  ///< Of size 1.
};

/// Builds a layer that gives outputs and a state twice: for one token, as a decoder's step has, and for any other
/// number.
Tensors withOwnCodeForOne(Emitter &emitter, Dim tokens, llvm::function_ref<Tensors(Dim tokens)> layer);

} // namespace pliant::importer
