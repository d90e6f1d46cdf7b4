// Operations that take positions as data. None of them fails on one that is out of range.
#include "compiler/import/stablehlo/Op.h"

namespace pliant::importer::hlo {
namespace {

Tensor asIndex(Tensor x) {
  if (x.expectIntegers().element().isUnsignedInteger(64))
    x = minimum(x, Dim(kAnySize.most));
  return x.toInt64();
}

Tensor dynamicSlice(Op &op) {
  Tensor x = op.input(0);
  Shape sizes(ArrayRef(op.integers("slice_sizes", x.rank()))), starts = clampedStarts(op, x, 1, sizes);
  return x.slice(starts, sizes).labelled(x.dataType());
}

Tensor dynamicUpdateSlice(Op &op) {
  Tensor x = op.input(0), part = op.input(1).expectRank(x.rank());
  Shape starts = clampedStarts(op, x, 2, part.shape());
  Tensor no = scalarOf(op.emitter(), 0, op.emitter().getI1Type());
  Tensor inside = (!no).expand(part.shape()).pad(starts, x.shape(), no);
  return where(inside, part.pad(starts, x.shape(), part.scalarLike(0)), x).labelled(x.dataType());
}

/// What a gather and a scatter have in common: how each axis of the operand is reached from an element of the *blocks*,
/// which are the gather's result or the scatter's updates.
struct Addressing {
  struct Names {
    StringRef window, collapsed, batching, indexBatching, map;
  };
  struct Axis {
    int64_t source = -1; ///< The axis of the blocks that runs along it, if any.
    std::optional<Tensor> start;
  };

  Addressing(const Fields &fields, const Names &names, Tensor operand, Tensor given)
      : window(fields.integers(names.window)), axes(operand.rank()) {
    int64_t vectorAxis = fields.integer("index_vector_dim", 0);
    Axes map = normalizeAxes(fields.integers(names.map), operand.rank()), batching = fields.integers(names.batching);
    Tensor indices = asIndex(vectorAxis == given.rank() ? given.unsqueeze(-1) : given).moveAxis(vectorAxis, -1);
    indices = indices.conformAxis(-1, std::ssize(map), "the indices");
    batchSizes = Shape(indices.shape().drop_back());
    batch = otherAxes(std::ssize(batchSizes) + std::ssize(window), window);
    kept = otherAxes(operand.rank(), fields.integers(names.collapsed), batching);
    if (kept.size() != window.size())
      refuse("has ", std::ssize(window), " window axes, but its operand leaves ", std::ssize(kept));
    for (auto [axis, source] : llvm::zip(kept, window))
      axes[axis].source = source;
    for (auto [axis, own] : llvm::zip(batching, fields.integers(names.indexBatching, std::ssize(batching)))) {
      int64_t position = normalizeAxis(own - (own > vectorAxis), std::ssize(batch));
      operand.emitter().requireEqual(operand.size(axis), batchSizes[position],
                                     "its operand and indices differ in batch size");
      axes[axis].source = batch[position];
    }
    for (auto [position, axis] : llvm::enumerate(map))
      axes[axis].start = indices.at(-1, static_cast<int64_t>(position)).unsqueeze(window);
  }

  Shape blocksShape(ArrayRef<Dim> windowSizes) const {
    Shape shape(batch.size() + window.size());
    for (auto [axis, size] : llvm::zip(batch, batchSizes))
      shape[axis] = size;
    for (auto [axis, size] : llvm::zip(window, windowSizes))
      shape[axis] = size;
    return shape;
  }

  /// `start`, plus each element's offset in its window.
  static Tensor position(const Axis &axis, Tensor start, ArrayRef<Dim> shape) {
    if (axis.source < 0)
      return start;
    return start + arange(start.emitter(), shape[axis.source], start.element()).along(axis.source, std::ssize(shape));
  }

  Axes window, batch, kept;
  Shape batchSizes;
  SmallVector<Axis> axes;
};

Tensor gather(Op &op) {
  Tensor x = op.input(0);
  Shape sizes = op.list("slice_sizes", 2, x.rank());
  Addressing at(op.record("dimension_numbers"),
                {"offset_dims", "collapsed_slice_dims", "operand_batching_dims", "start_indices_batching_dims",
                 "start_index_map"},
                x, op.input(1));
  for (auto [size, whole] : llvm::zip(sizes, x.shape())) {
    op.emitter().require(whole - size, "a slice of shape ", sizes, " does not fit in ", x.shape());
    size = op.emitter().requireSize(size, "has the negative slice size ", size);
  }
  Shape shape = at.blocksShape(permute<Dim>(sizes, at.kept));
  Tensors indices;
  Axes sources;
  for (auto [axis, size, whole] : llvm::zip(at.axes, sizes, x.shape())) {
    sources.push_back(axis.start ? -1 : axis.source);
    if (sources.back() < 0)
      indices.push_back(Addressing::position(
          axis, axis.start ? clamp(*axis.start, 0, whole - size) : scalarOf(op.emitter(), 0), shape));
  }
  return x.gather(indices, sources, shape).labelled(x.dataType());
}

/// As in XLA, a window that does not lie wholly inside is left out: it goes to one more position along an axis.
Tensors scatter(Op &op) {
  size_t count = op.source->getNumResults();
  Tensor x = op.input(0), given = op.input(count + 1);
  Addressing at(op.record("scatter_dimension_numbers"),
                {"update_window_dims", "inserted_window_dims", "input_batching_dims", "scatter_indices_batching_dims",
                 "scatter_dims_to_operand_dims"},
                x, op.input(count));
  int64_t rank = std::ssize(at.batch) + std::ssize(at.window);
  Shape shape = at.blocksShape(permute(given.expectRank(rank).shape(), at.window));
  Tensor inside = equal(scalarOf(op.emitter(), 0), 0);
  Tensors indices;
  Axes sources;
  for (auto [axis, whole] : llvm::zip(at.axes, x.shape())) {
    Dim size = axis.source < 0 ? 1 : shape[axis.source];
    if (axis.source >= 0)
      op.emitter().require(whole - size, "its updates ", shape, " do not fit in ", x.shape());
    sources.push_back(axis.start ? -1 : axis.source);
    if (sources.back() >= 0)
      continue;
    Tensor start = axis.start.value_or(scalarOf(op.emitter(), 0));
    inside = inside & lessEqual(0, start) & lessEqual(start, whole - size);
    indices.push_back(Addressing::position(axis, start, shape));
  }
  Shape roomy(x.shape());
  for (auto *next = indices.begin(); auto [source, size] : llvm::zip(sources, roomy))
    if (source < 0) {
      bool spills = next == indices.begin();
      *next = where(inside, *next, spills ? size : Dim(0));
      size = spills ? size + 1 : max(size, 1);
      ++next;
    }

  Tensors targets, updates;
  Shape origin(x.rank(), 0);
  for (size_t number = 0; number < count; ++number) {
    Tensor target = op.input(number).conform(x.shape(), "an input");
    targets.push_back(target.pad(origin, roomy, target.scalarLike(0)));
    updates.push_back(op.input(count + 1 + number).conform(shape, "the updates"));
  }
  mlir::Block &body = op.region(0).front();
  Dim windows = product(at.batchSizes);
  bool isUnique = op.integer("unique_indices", 0) || windows == 1;
  std::optional<Combiner> combiner =
      plainCombiner(op.region(0), x.dataType(), isUnique || indices.empty() ? kAnySize.most : windows);
  bool replaces = body.getNumArguments() == 2 * count &&
                  llvm::equal(body.back().getOperands(), body.getArguments().take_back(count));
  auto apply = [&](ArrayRef<Tensor> places) {
    Tensors values = updates;
    if (!combiner && !replaces) {
      auto current = llvm::map_to_vector(targets, [&](Tensor each) { return each.gather(places, sources, shape); });
      values = op.runLifted(0, joined<Tensor>(current, updates), count);
    }
    for (auto [target, value] : llvm::zip(targets, values))
      target = target.scatter(places, sources, value, combiner);
  };
  if (combiner || replaces || isUnique) {
    apply(indices);
  } else if (isShort(windows) && !indices.empty()) {
    // One window at a time, while the others go where those outside do.
    Tensor numbers = arange(op.emitter(), windows).reshape(at.batchSizes).unsqueeze(at.window);
    for (int64_t number : llvm::seq(*windows.constant())) {
      Tensors places = indices;
      places[0] = where(equal(numbers, Dim(number)), places[0], x.size(llvm::find(sources, -1) - sources.begin()));
      apply(places);
    }
  } else {
    refuse("Pliant supports this computation on many windows only with unique_indices");
  }
  return llvm::map_to_vector<2>(targets, [&](Tensor target) { return target.slice(origin, x.shape()); });
}

} // namespace

Shape clampedStarts(Op &op, Tensor x, size_t first, ArrayRef<Dim> sizes) {
  Shape starts;
  for (auto [axis, size, whole] : llvm::enumerate(sizes, x.shape())) {
    op.emitter().require(min(size, whole - size), "a block of shape ", sizes, " does not fit in ", x.shape());
    Tensor start = asIndex(op.input(first + axis)).scalar();
    std::optional<Shape> known = op.emitter().known(start.value());
    Dim given = size == whole ? 0 : known ? known->front() : op.emitter().bind(start.value(), Range()).front();
    starts.push_back(max(min(given, whole - size), 0));
  }
  return starts;
}

Rules indexingRules() {
  return {{"dynamic_gather", gather},
          {"dynamic_slice", dynamicSlice},
          {"dynamic_update_slice", dynamicUpdateSlice},
          {"gather", gather},
          {"scatter", scatter}};
}

} // namespace pliant::importer::hlo
