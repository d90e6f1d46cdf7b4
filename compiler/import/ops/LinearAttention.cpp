// The layers that stand in for softmax attention in hybrid models, and keep a state of fixed size.
#include "compiler/import/Loop.h"
#include "compiler/import/ops/Heads.h"

namespace pliant::importer {
namespace {

Outputs linearAttention(Node &node) {
  node.ignore({"chunk_size"});
  StringRef rule = node.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  Dim heads = node.integer("v_num_heads", 0) == 0 ? node.count("kv_num_heads") : node.count("v_num_heads");
  Tensor queries = splitHeads(node.input(0).expectFloats(), node.count("q_num_heads"));
  queries = shareHeads(queries, max(heads, queries.size(1)));
  Dim batch = queries.size(0), steps = queries.size(2), size = queries.size(3);
  auto perHead = [&](Tensor x, Dim length) { return x.conform({batch, heads, steps, length}, "an input, in heads,"); };
  Tensor keys = perHead(shareHeads(splitHeads(node.input(1), node.count("kv_num_heads")), heads), size);
  Tensor values = splitHeads(node.input(2), heads);
  values = perHead(values, values.size(3));
  std::optional<Tensor> decay, rate, past = node.optionalInput(3);
  if (rule.starts_with("gated"))
    decay = exp(splitHeads(node.input(4), heads)).expand(keys.shape());
  if (rule.ends_with("delta"))
    rate = node.input(5).expand({batch, steps, heads}).moveAxis(2, 1).unsqueeze(3);
  Shape shape{batch, heads, size, values.size(3)};
  Tensor initial =
      past ? past->conform(shape, "the past state").cast(keys.element()) : keys.scalarLike(0).expand(shape);

  Looped looped = repeat(node.emitter(), steps, initial, [&](Dim step, const Tensors &before) {
    auto now = [&](Tensor x) { return x.slice(2, step, 1); };
    Tensor state = decay ? before[0] * now(*decay).moveAxis(3, 2) : before[0];
    state =
        state + now(keys).moveAxis(3, 2) * (rate ? now(*rate) * (now(values) - matmul(now(keys), state)) : now(values));
    Trip trip{{state}, {matmul(now(queries), shareHeads(state, queries.size(1)))}};
    if (node.wants(2))
      trip.rows.push_back(state);
    return trip;
  });
  double scale = node.real("scale", 0);
  Tensor y = mergeHeads(looped.stacked[0].squeeze(3).moveAxis(0, 2));
  DataType stateType = past.value_or(node.input(0)).dataType();
  return {scale == 0 ? y * (1 / sqrt(y.scalarLike(0) + size)) : y * scale, looped.state[0].labelled(stateType),
          looped.stacked.back().moveAxis(0, 1).labelled(stateType)};
}

Outputs causalConvolution(Node &node) {
  Tensor x = node.input(0).expectFloats().expectRank(3, 3), filter = node.input(1).expectRank(3, 3);
  Dim taps = filter.size(2), length = x.size(2), dilation = node.count("dilation", 1);
  filter = filter.conform({x.size(1), 1, taps}, "the filter");
  Dim history = node.emitter().requireSize(taps - 1, "its filter is empty") * dilation;
  Tensor past = node.optionalInput(3).value_or(x.scalarLike(0).expand(x.shapeWith(2, history)));
  Tensor all = concat({past.conform(x.shapeWith(2, history), "the past state"), x}, 2);
  Type i64 = node.emitter().getI64Type();
  Tensor reached = arange(node.emitter(), taps, i64).unsqueeze(1) * dilation + arange(node.emitter(), length, i64);
  Tensor y = (all.take(reached, 2) * filter.moveAxis(2, 1)).sum(2).squeeze(2);
  if (std::optional<Tensor> bias = node.optionalInput(2))
    y = y + bias->conform(x.size(1), "the bias").unsqueeze(1);
  return {node.choice("activation", {"none", "silu", "swish"}) == "none" ? y : y * sigmoid(y),
          all.slice(2, length, history)};
}

constexpr Operator kOperators[] = {
    {"CausalConvWithState", causalConvolution},
    {"LinearAttention", linearAttention},
};
const Family kFamily("LinearAttention", kOperators);

} // namespace
} // namespace pliant::importer
