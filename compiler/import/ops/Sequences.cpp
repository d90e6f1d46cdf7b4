// Sequences and optionals inside a graph.
#include "compiler/import/Contents.h"
#include "compiler/import/Loop.h"
#include "compiler/import/ops/Operators.h"

namespace pliant::importer {
namespace {

/// A longer one would make a program of that many parts.
constexpr int64_t kLongestList = 1024;

Dim lengthOf(Emitter &emitter, const Datum &sequence) {
  const auto *listed = std::get_if<ListedSequence>(&sequence);
  return listed ? Dim(std::ssize(listed->items)) : paddedOf(emitter, sequence).padded.size(0);
}

/// An optional input, from the front. `spare` is 1 where the position just past the end is allowed, and is the default.
Dim positionIn(Node &node, size_t input, int64_t spare) {
  Dim length = lengthOf(node.emitter(), node.datum(0));
  std::optional<Tensor> given = node.optionalInput(input);
  Dim position = given ? given->expectIntegers().onlyElement() : length + spare - 1;
  Dim near = max(min(position, kAnySize.most), -kAnySize.most - 1);
  node.emitter().require(min(length + spare - 1 - near, length + near), "position ", position,
                         " is out of range for a sequence of ", length);
  return near + length * isLess(near, 0);
}

PaddedSequence part(const PaddedSequence &sequence, Dim start, Dim end) {
  Dim count = max(end - start, 0);
  return {sequence.padded.slice(0, start, count).labelled(sequence.padded.dataType()),
          sequence.sizes.slice(0, start, count)};
}

/// The sizes in a row of `sequence.sizes`, which the algebra is told fit the padding.
Shape sizesFrom(const PaddedSequence &sequence, Tensor row) {
  Shape shape = row.contents();
  for (auto [size, room] : llvm::zip(shape, sequence.padded.shape().drop_front()))
    size = max(min(size, room), 0);
  return shape;
}

Tensor itemAt(Emitter &emitter, const Datum &datum, Dim position) {
  const auto *listed = std::get_if<ListedSequence>(&datum);
  if (listed && position.constant())
    return listed->items[*position.constant()];
  PaddedSequence one = part(paddedOf(emitter, datum), position, position + 1);
  Tensor item = one.padded.squeeze(0);
  for (auto [axis, size] : llvm::enumerate(sizesFrom(one, one.sizes))) {
    auto fills = [&](Tensor each) { return each.shape()[axis] == item.shape()[axis]; };
    if (!listed || !llvm::all_of(listed->items, fills))
      item = item.slice(static_cast<int64_t>(axis), 0, size);
  }
  return item.labelled(one.padded.dataType());
}

/// Puts `added` in place of `removed` tensors.
Data splice(Node &node, Dim position, int64_t removed, ArrayRef<Tensor> added) {
  Emitter &emitter = node.emitter();
  Datum datum = node.datum(0);
  if (auto *listed = std::get_if<ListedSequence>(&datum); listed && position.constant()) {
    Tensor *place = listed->items.begin() + *position.constant();
    listed->items.insert(listed->items.erase(place, place + removed), added.begin(), added.end());
    return {datum};
  }
  int64_t rank = itemRank(datum).value_or(added.empty() ? 0 : added.front().rank());
  PaddedSequence old = paddedOf(emitter, datum, rank);
  return {concat({part(old, 0, position), ListedSequence{old.padded.dataType(), Tensors(added)}.pad(emitter, rank),
                  part(old, position + removed, old.padded.size(0))})};
}

Data splitToSequence(Node &node) {
  Emitter &emitter = node.emitter();
  Tensor x = node.input(0);
  int64_t axis = normalizeAxis(node.integer("axis", 0), x.rank());
  std::optional<Tensor> split = node.optionalInput(1);
  bool squeezes = !node.flag("keepdims", true) && !split,
       even = !split || split->expectIntegers().expectRank(0, 1).rank() == 0;
  Dim length = x.size(axis), chunk = split && even ? min(split->onlyElement(), kAnySize.most) : 1;
  emitter.require(min(chunk, 1) - 1, "cannot split into parts of ", chunk);
  Dim count = even ? max(ceilDiv(length, chunk), 0) : split->size(0);
  Tensor lengths = even ? minimum(length - arange(emitter, count) * chunk, chunk) : split->toInt64();
  if (!even) {
    emitter.require(-less(lengths, 0).reduce(Combiner::Max, 0).onlyElement(), "a part has a negative size");
    emitter.requireEqual(lengths.sum(0).onlyElement(), length, "its parts do not add up to axis ", axis, " of ",
                         x.shape());
  }

  if (provablyLessEqual(count, kLongestList) && count.constant()) {
    ListedSequence listed{x.dataType()};
    Dim start = 0;
    for (Dim size : lengths.contents()) {
      size = max(min(size, length), 0);
      Tensor item = x.slice(axis, std::exchange(start, start + size), size);
      listed.items.push_back((squeezes ? item.squeeze(axis) : item).labelled(listed.type));
    }
    return {listed};
  }
  Dim room = max(min(even ? chunk : lengths.reduce(Combiner::Max, 0).onlyElement(), length), 0);
  Tensor starts = (lengths.scan(Combiner::Sum, 0) - lengths).unsqueeze(1);
  Tensor padded = squeezes ? x : x.take(minimum(starts + arange(emitter, room, starts.element()), length - 1), axis);
  padded = padded.moveAxis(axis, 0);
  Tensor sizes = vectorOf(emitter, padded.shape().drop_front()).expand({count, padded.rank() - 1});
  if (!squeezes)
    sizes = where(equal(sizes.positions(1), Dim(axis)), lengths.unsqueeze(1), sizes);
  return {PaddedSequence{padded.labelled(x.dataType()), sizes}};
}

Tensor concatFromSequence(Node &node) {
  Emitter &emitter = node.emitter();
  Datum datum = node.datum(0);
  int64_t axis = node.integer("axis");
  bool stacks = node.flag("new_axis");
  emitter.require(lengthOf(emitter, datum) - 1, "its sequence is empty");
  if (const auto *listed = std::get_if<ListedSequence>(&datum))
    return concat(llvm::map_to_vector(listed->items, [&](Tensor each) { return stacks ? each.unsqueeze(axis) : each; }),
                  axis)
        .labelled(listed->type);

  PaddedSequence sequence = paddedOf(emitter, datum);
  Tensor all = sequence.padded, sizes = sequence.sizes, most = sizes.reduce(Combiner::Max, 0);
  axis = normalizeAxis(axis, all.rank() - !stacks);
  Tensor differs = less(sizes, most) & !equal(sizes.positions(1), Dim(stacks ? -1 : axis));
  emitter.require(-differs.reduce(Combiner::Max, {0, 1}).onlyElement(), "the shapes of its tensors differ");
  for (auto [each, size] : llvm::enumerate(sizesFrom(sequence, most)))
    all = all.slice(static_cast<int64_t>(each) + 1, 0, size);
  all = all.moveAxis(0, axis);
  if (!stacks) {
    Tensor used = less(arange(emitter, all.size(axis + 1), sizes.element()), sizes.slice(1, axis, 1));
    Shape shape = joined(all.shape().take_front(axis), used.count(), all.shape().drop_front(axis + 2));
    all = all.reshape(shape).take(used.nonZero(node.outputName(0).str() + ".count"), axis);
  }
  return all.labelled(sequence.padded.dataType());
}

Data sequenceMap(Node &node) {
  Emitter &emitter = node.emitter();
  Dim length = lengthOf(emitter, node.datum(0));
  auto apply = [&](Dim position) {
    SmallVector<Datum> arguments;
    for (size_t input : llvm::seq(node.inputCount())) {
      Datum &argument = arguments.emplace_back(node.datum(input));
      if (std::holds_alternative<Tensor>(argument))
        continue;
      emitter.requireEqual(lengthOf(emitter, argument), length, "its sequences differ in length");
      argument = itemAt(emitter, argument, position);
    }
    return llvm::map_to_vector<2>(node.call("body", arguments),
                                  [](const Datum &each) { return tensorOf(each, "a result"); });
  };
  Data outputs;
  if (length.constant() > 0 && length.constant() <= kLongestList) {
    for (int64_t position : llvm::seq(*length.constant()))
      for (auto [number, item] : llvm::enumerate(apply(position))) {
        if (position == 0)
          outputs.push_back(ListedSequence{item.dataType()});
        std::get<ListedSequence>(outputs[number].value()).items.push_back(item);
      }
    return outputs;
  }
  // A loop of no trips tells the types to start from.
  SmallVector<std::pair<DataType, int64_t>> kinds;
  repeat(emitter, 0, {}, [&](Dim position, const Tensors &) {
    kinds = llvm::map_to_vector(apply(position), [](Tensor item) { return std::pair(item.dataType(), item.rank()); });
    return Trip();
  });
  Tensors initial;
  for (auto [type, rank] : kinds)
    appendTensors(emitter, ListedSequence{type}, rank, initial);
  Looped looped = repeat(emitter, length, initial, [&](Dim position, const Tensors &state) {
    Trip trip;
    ArrayRef<Tensor> rest = state;
    for (Tensor item : apply(position)) {
      PaddedSequence before = paddedOf(emitter, takeDatum(ListedSequence(), rest));
      appendTensors(emitter, concat({before, ListedSequence{item.dataType(), {item}}.pad(emitter, 0)}), 0, trip.state);
    }
    return trip;
  });
  for (ArrayRef<Tensor> rest = looped.state; !rest.empty();)
    outputs.push_back(takeDatum(ListedSequence(), rest));
  return outputs;
}

Data optional(Node &node) {
  node.ignore({"type"});
  return {node.datum(0)};
}

Data optionalElement(Node &node) {
  node.emitter().require(std::holds_alternative<Nothing>(node.datum(0)) ? -1 : 0, "its optional is empty");
  return {node.datum(0)};
}

Tensor hasElement(Node &node) {
  return scalarOf(node.emitter(), !std::holds_alternative<Nothing>(node.datum(0)), node.emitter().getI1Type());
}

const Family kFamily{
    {"ConcatFromSequence", concatFromSequence},
    {"Optional", optional},
    {"OptionalGetElement", optionalElement},
    {"OptionalHasElement", hasElement},
    {"SequenceAt", [](Node &node) { return itemAt(node.emitter(), node.datum(0), positionIn(node, 1, 0)); }},
    {"SequenceConstruct", [](Node &node) { return Data{ListedSequence{node.input(0).dataType(), node.inputs()}}; }},
    {"SequenceEmpty", [](Node &node) { return Data{ListedSequence{node.dataType("dtype", DataType::Float32)}}; }},
    {"SequenceErase", [](Node &node) { return splice(node, positionIn(node, 1, 0), 1, {}); }},
    {"SequenceInsert", [](Node &node) { return splice(node, positionIn(node, 2, 1), 0, node.input(1)); }},
    {"SequenceLength",
     [](Node &node) { return vectorOf(node.emitter(), lengthOf(node.emitter(), node.datum(0))).scalar(); }},
    {"SequenceMap", sequenceMap},
    {"SplitToSequence", splitToSequence},
};

} // namespace
} // namespace pliant::importer
