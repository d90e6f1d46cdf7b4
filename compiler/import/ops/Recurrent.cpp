// Layers that carry a state along a sequence. Each is a loop, with as much as possible computed ahead of it.
#include "compiler/import/Loop.h"
#include "compiler/import/ops/Codes.h"

namespace pliant::importer {
namespace {

/// Hands out the functions that a node lists, each with the next of the parameters that it needs.
class Activations {
public:
  using Activation = std::function<Tensor(Tensor)>;

  explicit Activations(Node &node)
      : names(node.has("activations") ? node.texts("activations") : std::vector<std::string>()),
        alphas(llvm::reverse(node.floatsOrNone("activation_alpha"))),
        betas(llvm::reverse(node.floatsOrNone("activation_beta"))) {}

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
  static double pop(SmallVector<float> &values, float byDefault) {
    return values.empty() ? byDefault : values.pop_back_val();
  }

  std::vector<std::string> names;
  SmallVector<float> alphas, betas; ///< Last first.
  size_t taken = 0;
};

/// One direction's W or R, with a column for each output.
struct Matrix {
  /// With a scale the weights are codes, and `x` is quantised as a whole before it meets them.
  Tensor times(Tensor x) const { return scale ? dynamicProduct(x, weights, *scale, zero) : matmul(x, weights); }

  Tensor weights;
  std::optional<Tensor> scale = std::nullopt, zero = std::nullopt;
};

/// Of W, at `position` 1, or R, at 2. `shape` is [directions, outputs, inputs].
Matrix plainMatrix(Node &node, size_t position, ArrayRef<Dim> shape, int64_t number) {
  return {node.input(position).conform(shape, position == 1 ? "W" : "R").at(0, number).moveAxis(0, 1)};
}

/// These are stored transposed. A scale and a zero point are for a whole direction, or for each of its outputs.
Matrix quantizedMatrix(Node &node, size_t position, ArrayRef<Dim> shape, int64_t number) {
  auto parameter = [&](size_t own, StringRef what) {
    Tensor all = node.input(own).expectRank(1, 2);
    return all.conform(shape.take_front(all.rank()), what).at(0, number);
  };
  return {node.input(position).conform({shape[0], shape[2], shape[1]}, position == 1 ? "W" : "R").at(0, number),
          parameter(6 + 2 * position, "a scale"), parameter(7 + 2 * position, "a zero point")};
}

/// One direction's parameters. The gates lie side by side along the last axis of each.
struct Direction {
  Node &node;
  int64_t number;
  Dim hidden;
  Matrix recurrence;
  Tensor stateBias;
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
    return {f(x + d.recurrence.times(state[0]) + d.stateBias)};
  };
}

Cell gatedCell(const Direction &d) {
  bool resetsLast = d.node.integer("linear_before_reset", 0) != 0;
  return [d, resetsLast, f = d.clipped("sigmoid"), g = d.clipped("tanh")](Tensor x, const Tensors &state) -> Tensors {
    auto project = [&](Tensor h, int64_t first, int64_t count) {
      return matmul(h, d.gate(d.recurrence.weights, first, count)) + d.gate(d.stateBias, first, count);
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
    Tensor gates = x + d.recurrence.times(state[0]) + d.stateBias;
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

template <Cell (*MakeCell)(const Direction &), int64_t Gates, size_t States, auto MatrixAt = plainMatrix>
Tensors recurrent(Node &node) {
  bool batchFirst = node.flag("layout");
  StringRef order = node.choice("direction", {"forward", "reverse", "bidirectional"});
  int64_t directions = order == "bidirectional" ? 2 : 1;
  Tensor x = node.floatInput(0).expectRank(3).moveAxis(batchFirst, 0), zero = x.scalarLike(0);
  Dim hidden =
          node.has("hidden_size") ? node.count("hidden_size") : node.input(2).size(MatrixAt == plainMatrix ? 2 : 1),
      batch = x.size(1), width = Gates * hidden;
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
           projected = MatrixAt(node, 1, {directions, width, x.size(2)}, number).times(x) + biases.slice(0, 0, width);
    Cell cell = MakeCell({node, number, hidden, MatrixAt(node, 2, {directions, width, hidden}, number),
                          biases.slice(0, width, width), activations});
    for (auto [all, own] :
         llvm::zip(parts, unroll(cell, projected, initial, lengths, order == "reverse" || number == 1)))
      all.push_back(own.unsqueeze(-3));
  }
  return llvm::map_to_vector(parts,
                             [&](const Tensors &all) { return concat(all, -3).moveAxis(-2, batchFirst ? 0 : -2); });
}

const Family kFamily{
    {"GRU", recurrent<gatedCell, 3, 1>},
    {"LSTM", recurrent<memoryCell, 4, 2>},
    {"RNN", recurrent<plainCell, 1, 1>},
    {"com.microsoft.DynamicQuantizeLSTM", recurrent<memoryCell, 4, 2, quantizedMatrix>},
};

} // namespace
} // namespace pliant::importer
