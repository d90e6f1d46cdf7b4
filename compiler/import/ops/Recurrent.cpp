// Layers that carry a state along a sequence. Each is a loop, with as much as possible computed ahead of it.
#include "compiler/import/Loop.h"
#include "compiler/import/ops/Heads.h"

namespace pliant::importer {
namespace {

/// Hands out the functions that a node lists, each with the next of the parameters that it needs.
class Activations {
public:
  using Activation = std::function<Tensor(Tensor)>;

  explicit Activations(Node &node)
      : names(node.has("activations") ? node.texts("activations") : std::vector<std::string>()),
        alphas(listed(node, "activation_alpha")), betas(listed(node, "activation_beta")) {}

  Activation next(StringRef byDefault) {
    if (!names.empty() && taken == names.size())
      refuse("lists too few activations");
    std::string name = (names.empty() ? byDefault : StringRef(names[taken++])).lower();
    if (name == "sigmoid")
      return sigmoid;
    if (name == "tanh")
      return [](Tensor x) { return tanh(x); };
    if (name == "relu")
      return [](Tensor x) { return maximum(x, 0); };
    if (name == "softsign")
      return softsign;
    if (name == "softplus")
      return softplus;
    if (name == "leakyrelu")
      return [a = pop(alphas, 0.01F)](Tensor x) { return leaky(x, a); };
    if (name == "thresholdedrelu")
      return [a = pop(alphas, 1)](Tensor x) { return where(less(a, x), x, 0); };
    if (name == "elu")
      return [a = pop(alphas, 1)](Tensor x) { return elu(x, a); };
    if (name == "affine")
      return [a = pop(alphas, 1), b = pop(betas, 0)](Tensor x) { return x * a + b; };
    if (name == "scaledtanh")
      return [a = pop(alphas, 1), b = pop(betas, 1)](Tensor x) { return tanh(x * b) * a; };
    if (name == "hardsigmoid")
      return [a = pop(alphas, 0.2F), b = pop(betas, 0.5)](Tensor x) { return hardSigmoid(x, a, b); };
    refuse("has the unknown activation '", names[taken - 1], "'");
  }

private:
  static SmallVector<float> listed(Node &node, StringRef attribute) {
    return node.has(attribute) ? llvm::to_vector(llvm::reverse(node.floats(attribute))) : SmallVector<float>();
  }
  static double pop(SmallVector<float> &values, float byDefault) {
    return values.empty() ? byDefault : values.pop_back_val();
  }

  std::vector<std::string> names;
  SmallVector<float> alphas, betas; ///< Last first.
  size_t taken = 0;
};

/// One direction's parameters. The gates lie side by side along the last axis of each.
struct Direction {
  Node &node;
  int64_t number;
  Dim hidden;
  Tensor recurrence, stateBias;
  Activations &activations;

  Tensor gate(Tensor all, int64_t position, int64_t count = 1) const {
    return all.slice(-1, position * hidden, count * hidden);
  }
  /// The next activation, which first clips its argument if the node asks for that.
  Activations::Activation clipped(StringRef byDefault) const {
    Activations::Activation function = activations.next(byDefault);
    if (!node.has("clip"))
      return function;
    return [function, most = node.real("clip")](Tensor x) { return function(clamp(x, -most, most)); };
  }
};

/// From one step's projected input and the state to the next state, whose first tensor is the output.
using Cell = std::function<Tensors(Tensor projected, const Tensors &state)>;

Cell plainCell(const Direction &d) {
  return [d, f = d.clipped("tanh")](Tensor x, const Tensors &state) -> Tensors {
    return {f(x + matmul(state[0], d.recurrence) + d.stateBias)};
  };
}

Cell gatedCell(const Direction &d) {
  bool resetsLast = d.node.integer("linear_before_reset", 0) != 0;
  return [d, resetsLast, f = d.clipped("sigmoid"), g = d.clipped("tanh")](Tensor x, const Tensors &state) -> Tensors {
    auto project = [&](Tensor h, int64_t first, int64_t count) {
      return matmul(h, d.gate(d.recurrence, first, count)) + d.gate(d.stateBias, first, count);
    };
    Tensor h = state[0], projected = project(h, 0, resetsLast ? 3 : 2);
    Tensor update = f(d.gate(x, 0) + d.gate(projected, 0)), reset = f(d.gate(x, 1) + d.gate(projected, 1));
    Tensor fresh = g(d.gate(x, 2) + (resetsLast ? reset * d.gate(projected, 2) : project(reset * h, 2, 1)));
    return {(1 - update) * fresh + update * h};
  };
}

Cell memoryCell(const Direction &d) {
  std::optional<Tensor> peepholes = d.node.optionalInput(7);
  if (peepholes)
    peepholes = peepholes->conform({d.node.input(1).size(0), 3 * d.hidden}, "the tensor of peepholes").at(0, d.number);
  bool coupled = d.node.flag("input_forget");
  return [d, peepholes, coupled, f = d.clipped("sigmoid"), g = d.clipped("tanh"),
          h = d.activations.next("tanh")](Tensor x, const Tensors &state) -> Tensors {
    Tensor gates = x + matmul(state[0], d.recurrence) + d.stateBias;
    auto open = [&](int64_t position, Tensor memory) {
      return f(peepholes ? d.gate(gates, position) + d.gate(*peepholes, position) * memory : d.gate(gates, position));
    };
    Tensor admitted = open(0, state[1]);
    Tensor memory = (coupled ? 1 - admitted : open(2, state[1])) * state[1] + admitted * g(d.gate(gates, 3));
    return {open(1, memory) * h(memory), memory};
  };
}

/// Gives every step's output, and then the last state. Outputs past an item's length are 0.
Tensors unroll(const Cell &cell, Tensor projected, const Tensors &initial, std::optional<Tensor> lengths,
               bool backwards) {
  Dim steps = projected.size(0);
  Looped looped = repeat(projected.emitter(), steps, initial, [&](Dim number, const Tensors &state) {
    Dim step = backwards ? steps - 1 - number : number;
    Trip trip{.state = cell(projected.at(0, step), state)};
    trip.rows.push_back(lengths ? where(less(step, *lengths), trip.state[0], 0) : trip.state[0]);
    if (lengths)
      for (auto [next, now] : llvm::zip(trip.state, state))
        next = where(less(step, *lengths), next, now);
    return trip;
  });
  Tensors results{backwards ? looped.stacked[0].flip(0) : looped.stacked[0]};
  for (Tensor last : looped.state)
    results.push_back(lengths ? where(less(0, *lengths), last, 0) : last);
  return results;
}

template <Cell (*MakeCell)(const Direction &), int64_t Gates, size_t States>
Outputs recurrent(Node &node) {
  bool batchFirst = node.flag("layout");
  StringRef order = node.choice("direction", {"forward", "reverse", "bidirectional"});
  int64_t directions = order == "bidirectional" ? 2 : 1;
  Tensor x = node.input(0).expectFloats().expectRank(3, 3).moveAxis(batchFirst, 0), zero = x.scalarLike(0);
  Dim hidden = node.has("hidden_size") ? node.count("hidden_size") : node.input(2).size(-1), batch = x.size(1),
      width = Gates * hidden;
  Tensor weights = node.input(1).conform({directions, width, node.input(1).size(-1)}, "W");
  Tensor recurrence = node.input(2).conform({directions, width, hidden}, "R");
  Tensor bias =
      node.optionalInput(3).value_or(zero.expand({directions, 2 * width})).conform({directions, 2 * width}, "B");
  std::optional<Tensor> lengths = node.optionalInput(4);
  if (lengths)
    lengths = lengths->conform(batch, "the list of lengths").expectWithin(0, x.size(0), "a length").unsqueeze(1);

  Activations activations(node);
  SmallVector<Tensors> parts(1 + States);
  for (int64_t number : llvm::seq(directions)) {
    Tensors initial;
    for (size_t state : llvm::seq(States)) {
      std::optional<Tensor> given = node.optionalInput(5 + state);
      initial.push_back(
          given ? given->moveAxis(batchFirst, 0).conform({directions, batch, hidden}, "an initial state").at(0, number)
                : zero.expand({batch, hidden}));
    }
    Tensor biases = bias.at(0, number),
           projected = matmul(x, weights.at(0, number).moveAxis(0, 1)) + biases.slice(0, 0, width);
    Cell cell = MakeCell(
        {node, number, hidden, recurrence.at(0, number).moveAxis(0, 1), biases.slice(0, width, width), activations});
    for (auto [all, own] :
         llvm::zip(parts, unroll(cell, projected, initial, lengths, order == "reverse" || number == 1)))
      all.push_back(own.unsqueeze(-3));
  }
  return llvm::map_to_vector(
      parts, [&](const Tensors &all) { return std::optional(concat(all, -3).moveAxis(-2, batchFirst ? 0 : -2)); });
}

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
    {"CausalConvWithState", causalConvolution}, {"GRU", recurrent<gatedCell, 3, 1>},
    {"LSTM", recurrent<memoryCell, 4, 2>},      {"LinearAttention", linearAttention},
    {"RNN", recurrent<plainCell, 1, 1>},
};
const Family kFamily("Recurrent", kOperators);

} // namespace
} // namespace pliant::importer
