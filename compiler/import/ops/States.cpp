#include "compiler/import/ops/States.h"

#include "compiler/import/Branch.h"
#include "compiler/import/Contents.h"
#include "compiler/import/Loop.h"
#include "compiler/import/ops/Heads.h"

namespace pliant::importer {
namespace {

using Result = StateUpdates::Result;

/// Enough tokens to pay for a pass over the state, and few enough that their products with each other cost little.
constexpr int64_t kChunk = 32;

StateUpdates mapSequences(StateUpdates r, llvm::function_ref<Tensor(Tensor)> change) {
  for (Tensor *each : {&r.queries, &r.keys, &r.values})
    *each = change(*each);
  for (std::optional<Tensor> *each : {&r.decay, &r.rate})
    if (*each)
      *each = change(**each);
  return r;
}

Tensor transposed(Tensor x) { return x.moveAxis(3, 2); }

/// The products of the queries and of the keys with the state. If both are needed, they share one pass over it.
/// `multiply` takes rows of [batch, the state's heads, any number, size].
std::pair<Tensor, Tensor> readState(const StateUpdates &r, llvm::function_ref<Tensor(Tensor)> multiply) {
  Dim heads = r.keys.size(1), tokens = r.keys.size(2), rows = floorDiv(r.queries.size(1), heads) * tokens;
  Tensor queries = r.queries.reshape({r.keys.size(0), heads, rows, r.keys.size(3)});
  Tensor all = multiply(r.rate ? concat({queries, r.keys}, 2) : queries);
  return {all.slice(2, 0, rows).reshape(r.queries.shapeWith(3, all.size(3))),
          all.slice(2, all.size(2) - tokens, tokens)};
}

/// Of one token. Everything is read from the old state, so that the new one is written in a single pass.
Result step(const StateUpdates &r, Tensor state) {
  Dim heads = r.queries.size(1);
  std::optional<Tensor> kept = r.decay ? std::optional(exp(*r.decay)) : std::nullopt;
  auto [answers, recalled] = readState(r, [&](Tensor rows) { return matmul(kept ? rows * *kept : rows, state); });
  Tensor update = r.rate ? *r.rate * (r.values - recalled) : r.values;
  return {answers + (r.queries * shareHeads(r.keys, heads)).sum(3) * shareHeads(update, heads),
          (kept ? state * transposed(*kept) : state) + transposed(r.keys) * update};
}

Result byTokens(const StateUpdates &r, Tensor initial, bool wantsHistory) {
  Looped looped = repeat(initial.emitter(), r.keys.size(2), initial, [&](Dim token, const Tensors &before) {
    Result now = step(mapSequences(r, [&](Tensor x) { return x.slice(2, token, 1); }), before[0]);
    Trip trip{{now.state}, {now.outputs}};
    if (wantsHistory)
      trip.rows.push_back(now.state);
    return trip;
  });
  return {looped.stacked[0].squeeze(3).moveAxis(0, 2), looped.state[0], looped.stacked.back()};
}

/// The inverse of 1 plus the part of `a` below its diagonal. Blocks on the diagonal double in size, which is as stable
/// as substitution: [[P, 0], [C, Q]] has the inverse [[P', 0], [-Q' C P', Q']].
Tensor invertUnitTriangle(Tensor a) {
  Tensor row = a.positions(2), column = a.positions(3);
  auto corners = [&](int64_t size) {
    Tensor own = row / Dim(size);
    return where(equal(own % 2, 1) & equal(column / Dim(size), own - 1), a, 0);
  };
  Tensor inverse = equal(row, column).cast(a.element()) - corners(1);
  for (int64_t size = 2; size < kChunk; size *= 2)
    inverse = inverse - matmul(matmul(inverse, corners(size)), inverse);
  return inverse;
}

/// Of kChunk tokens at once, where a decay is one number. Each update depends linearly on those before it, so together
/// they solve a triangular system, and the rest is matmuls.
Result chunk(const StateUpdates &r, Tensor state) {
  // Totals of decays are subtracted from each other, so they need more digits, and must be finite.
  constexpr double kForgetsAll = -1e4;
  Tensor decay = r.decay.value_or(state.scalarLike(0).expand({1, 1, kChunk, 1}));
  Tensor totals = maximum(decay, kForgetsAll).toFloat64().scan(Combiner::Sum, 2);
  auto shareLeft = [&](Tensor total) { return exp(total.cast(state.element())); };
  Tensor sinceStart = shareLeft(totals), untilEnd = shareLeft(totals.slice(2, kChunk - 1, 1) - totals);
  Tensor between = shareLeft(totals - transposed(totals));
  Tensor isEarlier = lessEqual(between.positions(3), between.positions(2));
  auto forHeadsOf = [&](Tensor x, Tensor shared) {
    return shared.size(1) == 1 ? shared : shareHeads(shared, x.size(1));
  };
  auto withKeys = [&](Tensor x) {
    return where(isEarlier, matmul(x, transposed(forHeadsOf(x, r.keys))) * forHeadsOf(x, between), 0);
  };

  auto [answers, recalled] = readState(r, [&](Tensor rows) { return matmul(rows, state); });
  Tensor updates = r.values;
  if (r.rate)
    updates = matmul(invertUnitTriangle(withKeys(r.keys) * *r.rate), (r.values - recalled * sinceStart) * *r.rate);
  return {answers * forHeadsOf(r.queries, sinceStart) + matmul(withKeys(r.queries), forHeadsOf(r.queries, updates)),
          matmul(transposed(r.keys * untilEnd), updates) + state * sinceStart.slice(2, kChunk - 1, 1)};
}

/// A token of zeros leaves the state as it is, so such tokens fill the last chunk.
Result byChunks(const StateUpdates &r, Tensor initial) {
  Dim tokens = r.keys.size(2), chunks = ceilDiv(tokens, kChunk);
  Looped looped = repeat(initial.emitter(), chunks, initial, [&](Dim number, const Tensors &before) {
    auto own = [&](Tensor x) { return x.padAxis(2, -kChunk * number, kChunk); };
    Result now = chunk(mapSequences(r, own), before[0]);
    return Trip{{now.state}, {now.outputs}};
  });
  Tensor outputs = looped.stacked[0].moveAxis(0, 2);
  return {outputs.reshape({outputs.size(0), outputs.size(1), chunks * kChunk, outputs.size(4)}).slice(2, 0, tokens),
          looped.state[0]};
}

} // namespace

Result StateUpdates::run(Tensor initial, bool wantsHistory) const {
  if (wantsHistory)
    return byTokens(*this, initial, wantsHistory);
  // A decoder's step needs no loop, nor the copies of the state into one and out of it.
  Tensors both = withOwnCodeForOne(initial.emitter(), keys.size(2), [&](Dim tokens) -> Tensors {
    Result result = tokens == 1 ? step(mapSequences(*this, [](Tensor x) { return x.slice(2, 0, 1); }), initial)
                    : decay && decay->size(3) != 1 ? byTokens(*this, initial, false)
                                                   : byChunks(*this, initial);
    return {result.outputs.reshape(result.outputs.shapeWith(2, keys.size(2))), result.state};
  });
  return {both[0], both[1]};
}

Tensors withOwnCodeForOne(Emitter &emitter, Dim tokens, llvm::function_ref<Tensors(Dim tokens)> layer) {
  auto arm = [&](bool isOne) {
    Tensors results = layer(isOne ? 1 : tokens);
    return Data(results.begin(), results.end());
  };
  return llvm::map_to_vector<2>(branch(emitter, isEqual(tokens, 1), arm, {"outputs", "state"}),
                                [](const std::optional<Datum> &each) { return tensorOf(each.value(), "a result"); });
}

} // namespace pliant::importer
