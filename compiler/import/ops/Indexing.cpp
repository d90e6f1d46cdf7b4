// Picking elements out of a tensor: by bounds, by indices, or by a mask.
#include "compiler/import/Contents.h"
#include "compiler/import/ops/Operators.h"

namespace pliant::importer {
namespace {

/// A slice bound counted from the front and clamped to [least, most]. It may be as far out as int64_t goes.
Dim resolveBound(Dim bound, Dim length, Dim least, Dim most) {
  Dim near = max(min(bound, kAnySize.most), -kAnySize.most - 1);
  return min(max(near + length * isLess(near, 0), least), most);
}

Tensor sliceAxis(Tensor x, int64_t axis, Dim start, Dim end, Dim step) {
  x.emitter().require(-isEqual(step, 0), "its step along axis ", axis, " is 0");
  Dim length = x.size(axis), backwards = isLess(step, 0);
  start = resolveBound(start, length, 0, length - backwards);
  end = resolveBound(end, length, -backwards, length - backwards);
  // No step needs to be longer than the axis, and a longer one could overflow an address.
  Dim longest = step.constant() ? Dim(kAnySize.most) : max(length, 1);
  Dim stride = max(min(step, longest), -longest);
  Dim size = ceilDiv(max((1 - 2 * backwards) * (end - start), 0), abs(stride));
  if (!step.constant())
    size = max(size, 0);
  return x.slice(axis, start, size, provablyLessEqual(size, 1) ? 1 : stride);
}

/// The bounds are inputs from opset `Since` on.
template <int64_t Since>
Tensor slice(Node &node) {
  Tensor x = node.input(0);
  std::optional<Shape> starts = node.list("starts", 1, Since), ends = node.list("ends", 2, Since);
  if (!starts || !ends)
    refuse("lacks its starts or ends");
  Axes axes = normalizeAxes(node.axes("axes", 3, Since).value_or(axisRange(0, std::ssize(*starts))), x.rank());
  Shape steps = (node.opset() < 10 ? std::nullopt : node.list("steps", 4, 10)).value_or(Shape(axes.size(), 1));
  if (!llvm::all_equal({starts->size(), ends->size(), axes.size(), steps.size()}))
    refuse("needs as many starts, ends, axes and steps");
  for (auto [axis, start, end, step] : llvm::zip(axes, *starts, *ends, steps))
    x = sliceAxis(x, axis, start, end, step);
  return x;
}

Tensor gatherND(Node &node) {
  Tensor x = node.input(0), indices = node.input(1).expectRankAtLeast(1);
  int64_t batch = node.integer("batch_dims", 0), outer = indices.rank() - 1;
  int64_t depth = indices.size(-1).constant().value_or(0);
  if (batch < 0 || batch > outer || depth < 1 || depth > x.rank() - batch)
    refuse("cannot index ", x.shape(), " by ", indices.shape(), " with ", batch,
           " batch axes; the last size of the indices must be fixed");
  for (int64_t axis : llvm::seq(batch))
    node.emitter().requireEqual(x.size(axis), indices.size(axis), "its data ", x.shape(), " and indices ",
                                indices.shape(), " differ along batch axis ", axis);
  Shape shape = joined(indices.shape().drop_back(), x.shape().drop_front(batch + depth));
  Axes inner = axisRange(outer, std::ssize(shape));
  auto coordinates =
      llvm::map_to_vector(llvm::seq(depth), [&](int64_t axis) { return indices.at(-1, axis).unsqueeze(inner); });
  return x.gather(coordinates, joined<int64_t>(axisRange(0, batch), Axes(depth, -1), inner), shape);
}

Tensor findNonZero(Node &node, Tensor x) { return x.nonZero(node.outputName(0).str() + ".count"); }

Tensor nonZero(Node &node) {
  Tensor x = node.input(0), rest = findNonZero(node, x).unsqueeze(0);
  if (x.rank() == 0)
    return rest.slice(0, 0, 0);
  Tensors rows;
  for (Dim size : llvm::reverse(x.shape().drop_front())) {
    rows.insert(rows.begin(), rest % size);
    rest = rest / size;
  }
  return concat(joined<Tensor>(rest, rows), 0);
}

Tensor compress(Node &node) {
  Tensor x = node.has("axis") ? node.input(0) : node.input(0).flatten();
  return x.take(findNonZero(node, node.input(1).expectBooleans().expectRank(1)), node.integer("axis", 0));
}

Tensor reverseSequence(Node &node) {
  Tensor x = node.input(0).expectRankAtLeast(2);
  int64_t batch = node.flag("batch_axis", true), time = node.flag("time_axis", false);
  if (batch == time)
    refuse("its batch and time axes are the same");
  Tensor lengths = node.input(1).conform(x.size(batch), "the list of lengths").along(batch, x.rank());
  Tensor step = x.positions(time);
  return x.gather(where(less(step, lengths), lengths - 1 - step, step), x.sourcesAlong(x, time), x.shape());
}

const Family kFamily{
    {"Compress", compress},
    {"Gather", [](Node &node) { return node.input(0).take(node.input(1), node.integer("axis", 0)); }},
    {"GatherElements", [](Node &node) { return node.input(0).takeAlong(node.input(1), node.integer("axis", 0)); }},
    {"GatherND", gatherND},
    {"NonZero", nonZero},
    {"ReverseSequence", reverseSequence},
    {"Slice", slice<10>},
    {"DynamicSlice", slice<1>},
};

} // namespace
} // namespace pliant::importer
