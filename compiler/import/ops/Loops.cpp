// Loop and Scan.
#include "compiler/import/Loop.h"
#include "compiler/import/ops/Operators.h"

namespace pliant::importer {
namespace {

/// Thrown when a trip first shows the rank of the tensors in a sequence that starts empty.
struct RankFound {};

class GeneralLoop {
public:
  explicit GeneralLoop(Node &node) : node(node), emitter(node.emitter()), condition(node.optionalInput(1)) {
    for (size_t input = 2; input < node.inputCount(); ++input)
      ranks.push_back(itemRank(initial.emplace_back(node.datum(input))));
  }

  Data import() {
    for (;;) {
      try {
        return attempt();
      } catch (const RankFound &) { // NOLINT(bugprone-empty-catch): `ranks` holds the news.
      }
    }
  }

private:
  Data attempt() {
    std::optional<Tensor> count = node.optionalInput(0);
    Dim most = count ? count->expectIntegers().onlyElement() : kAnySize.most;
    Tensors state;
    for (auto [datum, rank] : llvm::zip(initial, ranks))
      if (!isUnknown(datum, rank))
        appendTensors(emitter, datum, rank.value_or(0), state);
    Looped looped = repeat(
        emitter, most, state, [this](Dim number, const Tensors &now) { return trip(number, now); },
        condition ? condition->expectBooleans().onlyElement() : 1);
    Data outputs;
    llvm::append_range(outputs, dataFrom(looped.state));
    llvm::append_range(outputs, looped.stacked);
    return outputs;
  }

  static bool isUnknown(const Datum &datum, std::optional<int64_t> rank) {
    return std::holds_alternative<ListedSequence>(datum) && !rank;
  }

  SmallVector<Datum> dataFrom(ArrayRef<Tensor> state) const {
    SmallVector<Datum> data;
    for (auto [datum, rank] : llvm::zip(initial, ranks))
      data.push_back(isUnknown(datum, rank) ? datum : takeDatum(datum, state));
    return data;
  }

  Trip trip(Dim number, const Tensors &state) {
    // The trip's number and the condition are one element each, with the rank that the body declares.
    auto argument = [&](size_t position, Type element, Dim value) {
      return Tensor(emitter, emitter.literal(element, Axes(node.declaredRank("body", position), 1), value));
    };
    SmallVector<Datum> arguments{argument(0, emitter.getI64Type(), number), argument(1, emitter.getI1Type(), 1)};
    arguments.append(dataFrom(state));
    SmallVector<Datum> results = node.call("body", arguments);
    if (results.size() != node.outputCount() + 1 || node.outputCount() < initial.size())
      refuse("its body must give a condition and then each of its outputs, which start with the carried values");
    Trip trip;
    // ONNX Runtime obeys the body's condition even if the node has none, and exporters rely on that.
    trip.goesOn = tensorOf(results[0], "its condition").expectBooleans().onlyElement();
    for (auto [first, next, rank] : llvm::zip(initial, llvm::drop_begin(results), ranks)) {
      if (!areOfOneKind(first, next))
        refuse("a trip changes a carried value between a tensor, a sequence and an empty optional");
      if (!isUnknown(first, rank))
        appendTensors(emitter, next, rank.value_or(0), trip.state);
      else if (rank = itemRank(next); rank)
        throw RankFound();
    }
    for (const Datum &row : llvm::drop_begin(results, initial.size() + 1))
      trip.rows.push_back(tensorOf(row, "a scanned output"));
    return trip;
  }

  Node &node;
  Emitter &emitter;
  std::optional<Tensor> condition;
  SmallVector<Datum> initial;
  SmallVector<std::optional<int64_t>> ranks;
};

Tensor rowOf(Tensor x, int64_t axis, Dim position) { return x.at(axis, position).labelled(x.dataType()); }

Axes listOfLength(Node &node, StringRef attribute, size_t length) {
  Axes values = node.integers(attribute, Axes(length, 0));
  if (values.size() != length)
    refuse("its attribute '", attribute, "' must have ", std::to_string(length), " entries");
  return values;
}

/// Gives the last state, then the stacked rows. With `used`, only that many rows are scanned.
Tensors scanOver(Node &node, ArrayRef<Tensor> inputs, StringRef directionsName,
                 std::optional<Dim> used = std::nullopt) {
  int64_t count = node.integer("num_scan_inputs");
  if (count < 1 || count > std::ssize(inputs))
    refuse("cannot scan ", count, " of its ", std::ssize(inputs), " inputs");
  ArrayRef<Tensor> initial = inputs.drop_back(count), scanned = inputs.take_back(count);
  Axes axes = listOfLength(node, "scan_input_axes", count), directions = listOfLength(node, directionsName, count);
  Dim length = scanned[0].size(axes[0]);
  for (auto [x, axis] : llvm::zip(scanned, axes))
    node.emitter().requireEqual(x.size(axis), length, "cannot scan ", scanned[0].shape(), " together with ", x.shape());
  if (used) {
    node.emitter().require(min(min(*used, length) - *used, *used), "cannot scan ", *used, " rows of ", length);
    length = max(*used, 0);
  }
  Looped looped = repeat(node.emitter(), length, initial, [&](Dim number, const Tensors &state) {
    SmallVector<Datum> arguments(state.begin(), state.end());
    for (auto [x, axis, backwards] : llvm::zip(scanned, axes, directions))
      arguments.push_back(rowOf(x, axis, backwards ? length - 1 - number : number));
    Trip trip;
    for (const Datum &result : node.call("body", arguments))
      (trip.state.size() < state.size() ? trip.state : trip.rows).push_back(tensorOf(result, "a result of its body"));
    if (trip.state.size() != state.size() || state.size() + trip.rows.size() != node.outputCount())
      refuse("its body must give each of its outputs, which start with the state");
    return trip;
  });
  axes = listOfLength(node, "scan_output_axes", looped.stacked.size());
  directions = listOfLength(node, "scan_output_directions", looped.stacked.size());
  for (auto [x, axis, backwards] : llvm::zip(looped.stacked, axes, directions))
    looped.state.push_back((backwards ? x.flip(0) : x).moveAxis(0, axis).labelled(x.dataType()));
  return looped.state;
}

/// In opset 8 everything has a batch axis in front, and each item of the batch may have its own length.
Tensors scanBatch(Node &node) {
  std::optional<Tensor> lengths = node.optionalInput(0);
  Tensors inputs{node.input(1)};
  Dim batch = inputs[0].size(0);
  for (size_t input = 2; input < node.inputCount(); ++input)
    inputs.push_back(node.input(input).conformAxis(0, batch, "an input").labelled(node.input(input).dataType()));
  auto scanItem = [&](Dim item, const Tensors &) {
    Tensors own = llvm::map_to_vector(inputs, [&](Tensor x) { return rowOf(x, 0, item); });
    std::optional<Dim> used;
    if (lengths)
      used = lengths->conform(batch, "the list of lengths").at(0, item).onlyElement();
    Trip trip{.rows = scanOver(node, own, "directions", used)};
    for (Tensor &x : llvm::drop_begin(trip.rows, inputs.size() - node.integer("num_scan_inputs")))
      x = x.withLength(0, own.back().size(0)).labelled(x.dataType());
    return trip;
  };
  return repeat(node.emitter(), batch, {}, scanItem).stacked;
}

Tensors scan(Node &node) {
  return node.opset() < 9 ? scanBatch(node) : scanOver(node, node.inputs(), "scan_input_directions");
}

const Family kFamily{
    {"Loop", [](Node &node) { return GeneralLoop(node).import(); }},
    {"Scan", scan},
};

} // namespace
} // namespace pliant::importer
