// The layers that stand in for softmax attention in hybrid models, and keep a state of fixed size. ONNX has taken two
// of them over from ONNX Runtime, with small changes.
#include "compiler/import/ops/Heads.h"
#include "compiler/import/ops/States.h"

namespace pliant::importer {
namespace {

StringRef updateRule(Node &node) {
  node.ignore({"chunk_size"});
  return node.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
}

Tensor scaledOutputs(Node &node, Tensor outputs, Dim keySize) {
  double scale = node.real("scale", 0);
  return scale == 0 ? outputs * (1 / sqrt(outputs.scalarLike(0) + keySize)) : outputs * scale;
}

/// `heads` counts those of the values and the state.
Outputs linearAttention(Node &node, Dim keyHeads, Dim heads) {
  StringRef rule = updateRule(node);
  Tensor queries = splitHeads(node.floatInput(0), node.count("q_num_heads"));
  queries = shareHeads(queries, max(heads, queries.size(1)));
  Dim batch = queries.size(0), steps = queries.size(2), size = queries.size(3);
  auto perHead = [&](Tensor x, Dim length) { return x.conform({batch, heads, steps, length}, "an input, in heads,"); };
  Tensor values = splitHeads(node.input(2), heads);
  StateUpdates updates{queries, perHead(shareHeads(splitHeads(node.input(1), keyHeads), heads), size),
                       perHead(values, values.size(3))};
  if (rule.starts_with("gated")) {
    Tensor decay = splitHeads(node.input(4), heads);
    updates.decay = decay.expand({batch, heads, steps, decay.size(3) == 1 ? 1 : size});
  }
  if (rule.ends_with("delta"))
    updates.rate = node.input(5).expand({batch, steps, heads}).moveAxis(2, 1).unsqueeze(3);
  std::optional<Tensor> past = node.optionalInput(3);
  Shape shape{batch, heads, size, values.size(3)};
  Tensor initial =
      past ? past->conform(shape, "the past state").cast(queries.element()) : queries.scalarLike(0).expand(shape);

  StateUpdates::Result result = updates.run(initial, node.wants(2));
  DataType stateType = past.value_or(node.input(0)).dataType();
  Outputs outputs{scaledOutputs(node, mergeHeads(result.outputs), size), result.state.labelled(stateType)};
  if (node.wants(2))
    outputs.push_back(result.history.value().moveAxis(0, 1).labelled(stateType));
  return outputs;
}

Outputs standardLinearAttention(Node &node) {
  Dim keyHeads = node.count("kv_num_heads");
  return linearAttention(node, keyHeads, node.integer("v_num_heads", 0) == 0 ? keyHeads : node.count("v_num_heads"));
}

/// Here `kv_num_heads` counts the values' heads, and the keys have as many as their width holds.
Outputs microsoftLinearAttention(Node &node) {
  node.expectZero("state_window");
  for (size_t mayBeUnused : {4, 5})
    node.optionalInput(mayBeUnused);
  Dim size = floorDiv(node.input(0).size(-1), node.count("q_num_heads"));
  return linearAttention(node, floorDiv(node.input(1).size(-1), max(size, 1)), node.count("kv_num_heads"));
}

/// GatedDeltaNet's decay, in the layout of `given`: [batch, tokens, heads, 1 or the size of a key].
Tensor activatedDecay(Node &node, Tensor given) {
  StringRef kind = node.choice("gate_activation", {"none", "softplus", "qwen", "sigmoid", "kda"});
  if (kind == "none")
    return given;
  Dim heads = given.size(2);
  Tensor speed = exp(node.input(7).conform(heads, "a_log")).unsqueeze(1), bias = node.input(8);
  Tensor shifted = given + bias.reshape({heads, floorDiv(bias.count(), max(heads, 1))}).expand(given.shape());
  return kind == "softplus" || kind == "qwen" ? -speed * softplus(shifted)
                                              : sigmoid(speed * shifted) * node.real("gate_lower_bound", -5);
}

/// Its sequences are [batch, tokens, heads, size], or have the first two of those axes as one. Its state has the values
/// before the keys.
Outputs gatedDeltaNet(Node &node) {
  node.expectZero("state_update_capacity");
  node.ignore({"gate_activation", "gate_lower_bound", "beta_activation"});
  StringRef rule = updateRule(node);
  Tensor first = node.floatInput(0);
  bool isPacked = !node.optionalInput(1);
  // Only sequences of rank 4 say enough about the state's shape.
  Tensor past =
      node.optionalInput(6) || isPacked || first.rank() != 4
          ? node.input(6).expectRank(4)
          : first.scalarLike(0).expand({first.size(0), node.input(2).size(2), node.input(2).size(3), first.size(3)});
  Shape leading(first.expectRank(isPacked ? 2 : 3, isPacked ? 3 : 4).shape().drop_back(isPacked ? 1 : 2));
  Dim batch = past.size(0), heads = past.size(1), valueSize = past.size(2), size = past.size(3);
  Dim tokens = leading.size() == 2 ? leading[1] : floorDiv(leading[0], max(batch, 1));
  Dim keyWidth = isPacked ? floorDiv(first.size(-1) - heads * valueSize, 2) : first.size(-2) * size;
  keyWidth = node.emitter().requireSize(keyWidth, "its packed input ", first.shape(), " is too narrow for its state");
  auto [queries, keys, values] = isPacked ? splitProjections(first, {keyWidth, keyWidth, heads * valueSize})
                                          : std::array{first, node.input(1), node.input(2)};
  auto inHeads = [&](Tensor x) {
    constexpr double kEpsilon = 1e-12;
    x = x.reshape({batch, tokens, floorDiv(keyWidth, max(size, 1)), size}).moveAxis(2, 1);
    return shareHeads(node.flag("qk_l2_norm") ? x * (1 / sqrt((x * x).sum(3) + kEpsilon)) : x, heads);
  };
  StateUpdates updates{inHeads(queries), inHeads(keys),
                       values.reshape({batch, tokens, heads, valueSize}).moveAxis(2, 1)};
  if (rule.starts_with("gated")) {
    Tensor given = node.input(4);
    given = given.reshape({batch, tokens, heads, given.rank() == std::ssize(leading) + 2 ? size : 1});
    updates.decay = activatedDecay(node, given).moveAxis(2, 1);
  }
  if (rule.ends_with("delta")) {
    Tensor rate = node.input(5).reshape({batch, tokens, heads, 1}).moveAxis(2, 1);
    updates.rate = node.choice("beta_activation", {"none", "sigmoid"}) == "none" ? rate : sigmoid(rate);
  }
  StateUpdates::Result result = updates.run(past.moveAxis(3, 2));
  return {scaledOutputs(node, result.outputs.moveAxis(1, 2).reshape(joined(leading, heads, valueSize)), size),
          result.state.moveAxis(3, 2).labelled(past.dataType())};
}

Outputs linearAttentionGate(Node &node) {
  Tensor a = node.floatInput(0).expectRankAtLeast(1);
  auto perHead = [&](size_t position, StringRef what) { return node.input(position).conform(a.size(-1), what); };
  std::optional<Tensor> b = node.optionalInput(3);
  return {perHead(2, "decay_scale") * softplus(a + perHead(1, "dt_bias")),
          b ? std::optional(sigmoid(b->conform(a.shape(), "b"))) : std::nullopt};
}

/// `x` and `past` are [batch, channels, positions], or have the last two the other way round if `time` is 1.
Tensors convolveAfter(Node &node, Tensor x, std::optional<Tensor> past, int64_t time) {
  Tensor filter = node.input(1).expectRank(3);
  Dim channels = x.size(3 - time), length = x.size(time);
  Dim taps = filter.size(2), dilation = node.count("dilation", 1);
  filter = filter.conform({channels, 1, taps}, "the filter").squeeze(1).moveAxis(1, 0);
  Dim history = node.emitter().requireSize(taps - 1, "its filter is empty") * dilation;
  Shape kept = x.shapeWith(time, history);
  Tensor all = concat({past ? past->conform(kept, "the past state") : x.scalarLike(0).expand(kept), x}, time);

  Tensor y = x;
  if (constexpr int64_t kMostUnrolled = 8; taps.constant() && taps.constant() <= kMostUnrolled) {
    for (int64_t tap : llvm::seq(taps.constant().value())) {
      Tensor term = all.slice(time, tap * dilation, length) * filter.at(0, tap).along(3 - time, 3);
      y = tap == 0 ? term : y + term;
    }
  } else {
    Tensor reached = arange(node.emitter(), taps).unsqueeze(1) * dilation + arange(node.emitter(), length);
    y = (all.take(reached, time).moveAxis(time, 1) * filter.unsqueeze(time)).sum(1).squeeze(1);
  }
  if (std::optional<Tensor> bias = node.optionalInput(2))
    y = y + bias->conform(channels, "the bias").along(3 - time, 3);
  return {node.choice("activation", {"none", "silu", "swish"}) == "none" ? y : y * sigmoid(y),
          all.slice(time, length, history)};
}

/// With one position, vectors must lie along the channels.
Tensors causalConvolution(Node &node, Tensor x, std::optional<Tensor> past, int64_t time) {
  return withOwnCodeForOne(node.emitter(), x.expectFloats().expectRank(3).size(time), [&](Dim length) {
    Tensors results = convolveAfter(node, x.slice(time, 0, length), past, time);
    return Tensors{results[0].reshape(x.shape()), results[1]};
  });
}

Tensors standardCausalConvolution(Node &node) {
  return causalConvolution(node, node.input(0), node.optionalInput(3), 2);
}

/// With `channels_last`, all the axes after the positions hold channels.
Tensors microsoftCausalConvolution(Node &node) {
  for (StringRef attribute :
       {"state_window", "state_update_capacity", "state_length", "input_channels", "input_channel_offset"})
    node.expectZero(attribute);
  if (node.integer("ndim", 1) != 1 || node.integer("state_channels_last", -1) != -1)
    refuse("Pliant supports only one spatial axis, and a state with the input's layout");
  if (!node.flag("channels_last"))
    return standardCausalConvolution(node);
  auto flat = [](Tensor x) {
    return x.expectRankAtLeast(3).reshape({x.size(0), x.size(1), product(x.shape().drop_front(2))});
  };
  Tensor x = node.input(0);
  std::optional<Tensor> past = node.optionalInput(3);
  Tensors outputs = causalConvolution(node, flat(x), past ? std::optional(flat(*past)) : std::nullopt, 1);
  return llvm::map_to_vector(outputs, [&](Tensor each) { return each.reshape(x.shapeWith(1, each.size(1))); });
}

const Family kFamily{
    {"CausalConvWithState", standardCausalConvolution},
    {"LinearAttention", standardLinearAttention},
    {"com.microsoft.CausalConvWithState", microsoftCausalConvolution},
    {"com.microsoft.GatedDeltaNet", gatedDeltaNet},
    {"com.microsoft.LinearAttention", microsoftLinearAttention},
    {"com.microsoft.LinearAttentionGate", linearAttentionGate},
};

} // namespace
} // namespace pliant::importer
