// Writing elements into a copy of a tensor.
#include "compiler/import/ops/Window.h"

namespace pliant::importer {
namespace {

Tensor scatterAsAsked(Node &node, Tensor x, ArrayRef<Tensor> indices, ArrayRef<int64_t> sources, Tensor updates) {
  StringRef how = node.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (how == "none")
    return x.scatter(indices, sources, updates);
  if (how != "mean")
    return x.scatter(indices, sources, updates,
                     how == "add"   ? Combiner::Sum
                     : how == "mul" ? Combiner::Product
                     : how == "max" ? Combiner::Max
                                    : Combiner::Min);
  Emitter &emitter = node.emitter();
  auto total = [&](Tensor own, Tensor added) { return own.scatter(indices, sources, added, Combiner::Sum); };
  Tensor terms = total(scalarOf(emitter, 1).expand(x.shape()), scalarOf(emitter, 1).expand(updates.shape()));
  Type wide = x.expectNumbers().element().isFloat() ? Type(emitter.getF64Type())
              : x.element().isUnsignedInteger()     ? emitter.getIntegerType(64, false)
                                                    : emitter.getI64Type();
  Tensor own = x.cast(wide), added = updates.expectElementOf(x).cast(wide);
  terms = terms.cast(wide);
  if (wide.isFloat())
    return (total(own, added) / terms).cast(x.element());
  // Quotients and remainders are summed apart, so that nothing overflows.
  Tensor termsOfEach = terms.gather(indices, sources, updates.shape());
  Tensor rest = total(own % terms, added % termsOfEach);
  return (total(own / terms, added / termsOfEach) + (rest - floorMod(rest, terms)) / terms).cast(x.element());
}

Tensor scatterElements(Node &node) {
  Tensor x = node.input(0), indices = node.input(1);
  Axes sources = x.sourcesAlong(indices, node.integer("axis", 0));
  return scatterAsAsked(node, x, indices, sources, node.input(2).conform(indices.shape(), "the tensor of updates"));
}

Tensor scatterND(Node &node) {
  Tensor x = node.input(0), indices = node.input(1).expectRankAtLeast(1);
  int64_t depth = indices.size(-1).constant().value_or(-1);
  if (depth < 0 || depth > x.rank())
    refuse("cannot index ", x.shape(), " by ", indices.shape(), "; the last size of the indices must be fixed");
  Shape shape = joined(indices.shape().drop_back(), x.shape().drop_front(depth));
  Axes inner = axisRange(indices.rank() - 1, std::ssize(shape)), sources = joined<int64_t>(Axes(depth, -1), inner);
  auto coordinates =
      llvm::map_to_vector(llvm::seq(depth), [&](int64_t axis) { return indices.at(-1, axis).unsqueeze(inner); });
  return scatterAsAsked(node, x, coordinates, sources, node.input(2).conform(shape, "the tensor of updates"));
}

Tensor tensorScatter(Node &node) {
  Tensor cache = node.input(0), given = node.input(1);
  int64_t axis = normalizeAxis(node.integer("axis", -2), cache.rank());
  if (axis == 0)
    refuse("cannot write along the batch axis");
  Tensor update = given.conform(cache.shapeWith(axis, given.size(axis)), "the update"),
         position = update.positions(axis);
  Dim room = node.emitter().requireSize(cache.size(axis) - update.size(axis), "its update ", update.shape(),
                                        " is longer than its cache ", cache.shape());
  bool wraps = node.choice("mode", {"linear", "circular"}) == "circular";
  if (std::optional<Tensor> starts = node.optionalInput(2)) {
    position = position + starts->conform(cache.size(0), "the list of write indices").along(0, cache.rank());
    if (wraps)
      position = floorMod(position, cache.size(axis));
    else
      starts->expectWithin(0, room, "a write index");
  }
  return cache.scatter(position, cache.sourcesAlong(update, axis), update);
}

Tensor columnsToImage(Node &node) {
  Emitter &emitter = node.emitter();
  Tensor x = node.input(0).expectRank(3);
  Shape image = node.input(1).expectIntegers().contents(), block = node.input(2).expectIntegers().contents();
  int64_t rank = std::ssize(image);
  if (image.size() != block.size() || image.empty())
    refuse("its image ", image, " and its block ", block, " must have the same axes");
  Axes strides = boundedList(node, "strides", rank, 1, Axes(rank, 1)),
       dilations = boundedList(node, "dilations", rank, 1, Axes(rank, 1)),
       pads = boundedList(node, "pads", 2 * rank, 0, Axes(2 * rank, 0));
  Shape padded, places;
  for (int64_t axis : llvm::seq(rank)) {
    image[axis] = emitter.requireSize(image[axis], "its image has the size ", image[axis]);
    block[axis] = emitter.requireSize(block[axis] - 1, "its block has the size ", block[axis]) + 1;
    padded.push_back(image[axis] + pads[axis] + pads[rank + axis]);
    Dim room = emitter.requireSize(padded[axis] - (block[axis] - 1) * dilations[axis] - 1,
                                   "its block does not fit in its image");
    places.push_back(floorDiv(room, strides[axis]) + 1);
  }
  Dim channels = floorDiv(x.size(1), product(block));
  Shape apart = joined(x.size(0), channels, block, places);
  Tensor columns = x.conform({x.size(0), channels * product(block), product(places)}, "the input").reshape(apart);
  Tensors indices;
  for (int64_t axis : llvm::seq(rank))
    indices.push_back(columns.positions(2 + axis) * Dim(dilations[axis]) +
                      columns.positions(2 + rank + axis) * Dim(strides[axis]));
  Tensor y = x.scalarLike(0)
                 .expand(joined(x.size(0), channels, padded))
                 .scatter(indices, joined<int64_t>(0, 1, Axes(rank, -1)), columns, Combiner::Sum);
  for (int64_t axis : llvm::seq(rank))
    y = y.slice(2 + axis, pads[axis], image[axis]);
  return y;
}

const Family kFamily{
    {"Col2Im", columnsToImage}, {"Scatter", scatterElements},     {"ScatterElements", scatterElements},
    {"ScatterND", scatterND},   {"TensorScatter", tensorScatter},
};

} // namespace
} // namespace pliant::importer
