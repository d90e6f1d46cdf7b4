// Pools, and other operators that combine the elements under a window.
#include "compiler/import/ops/Window.h"

namespace pliant::importer {
namespace {

Tensor slide(Tensor x, Combiner combiner, const Window &window, const Shape &low, const Shape &sizes) {
  Emitter &emitter = x.emitter();
  auto whole = [](const Axes &spatial) { return joined<int64_t>(1, 1, spatial); };
  return {emitter, emitter.make<graph::WindowOp>(x.element(), joined(x.size(0), x.size(1), sizes), combiner, x.value(),
                                                 whole(window.taps), whole(window.strides), whole(window.dilations),
                                                 joined(0, 0, low))};
}

/// The row-major position in its image of the first element of each window that equals `maxima`.
Tensor findMaxima(Tensor x, Tensor maxima, const Window &window) {
  Axes tapAxes = axisRange(x.rank(), x.rank() + window.rank);
  Shape shape = joined(maxima.shape(), window.extents);
  Tensor position = scalarOf(x.emitter(), 0), exists = equal(position, 0);
  Tensors indices;
  for (int64_t axis : llvm::seq(window.rank)) {
    Shape spread(shape.size(), 1);
    for (int64_t own : {axis + 2, tapAxes[axis]})
      spread[own] = shape[own];
    Tensor reached = window.reach(x.emitter(), axis, maxima.size(axis + 2)).reshape(spread);
    indices.push_back(clamp(reached, 0, x.size(axis + 2) - 1));
    exists = exists & equal(reached, indices.back());
    position = position * x.size(axis + 2) + reached;
  }
  Tensor seen = x.gather(indices, joined<int64_t>(0, 1, Axes(window.rank, -1)), shape);
  Tensor matches = exists & (equal(seen, maxima.unsqueeze(tapAxes)) | isNan(seen));
  return where(matches, position, product(x.shape().drop_front(2))).reduce(Combiner::Min, tapAxes).squeeze(tapAxes);
}

/// The indices count through the whole output, whatever its shape, as in PyTorch and ONNX Runtime.
Tensor maxUnpool(Node &node) {
  Tensor x = node.input(0), indices = node.input(1).conform(x.shape(), "the tensor of indices");
  Window window(node, x);
  Shape shape{x.size(0), x.size(1)};
  for (int64_t axis : llvm::seq(window.rank))
    shape.push_back((x.size(axis + 2) - 1) * window.strides[axis] + window.span(axis) - window.low[axis] -
                    window.high[axis]);
  if (std::optional<Tensor> wanted = node.optionalInput(2))
    shape = wanted->expectIntegers().conform(Dim(x.rank()), "the output's shape").contents();
  for (Dim &size : shape)
    size = node.emitter().requireSize(size, "its result would have the size ", size);
  return x.scalarLike(0).expand(product(shape)).scatter(indices.flatten(), -1, x.flatten()).reshape(shape);
}

Tensor lpPool(Node &node) {
  auto p = static_cast<double>(node.integer("p", 2));
  Tensor powers = pow(abs(node.floatInput(0)), p);
  Window window(node, powers);
  Shape sizes = window.slideOver(powers, node.flag("ceil_mode"));
  return pow(slide(powers, Combiner::Sum, window, window.low, sizes), 1 / p);
}

Tensor localResponseNormalization(Node &node) {
  Emitter &emitter = node.emitter();
  Tensor x = node.floatInput(0).expectRankAtLeast(2);
  int64_t size = node.count("size");
  Axes ones(x.rank(), 1), taps = ones;
  Shape low(x.rank(), 0);
  taps[1] = size;
  low[1] = (size - 1) / 2;
  Tensor energy(emitter, emitter.make<graph::WindowOp>(x.element(), x.shape(), Combiner::Sum, (x * x).value(), taps,
                                                       ones, ones, low));
  Tensor base = energy * (node.real("alpha", 1e-4F) / static_cast<double>(size)) + node.real("bias", 1);
  return x * pow(base, -node.real("beta", 0.75));
}

const Family kFamily{
    {"AveragePool", [](Node &node) { return averagePool(node, node.input(0), /*countsOverhang=*/false); }},
    {"LRN", localResponseNormalization},
    {"LpPool", lpPool},
    {"MaxPool", [](Node &node) { return maxPool(node, node.input(0)); }},
    {"MaxUnpool", maxUnpool},
};

} // namespace

Outputs maxPool(Node &node, Tensor x) {
  Window window(node, x.expectNumbers());
  Shape sizes = window.slideOver(x, node.flag("ceil_mode"));
  Tensor maxima = slide(x, Combiner::Max, window, window.low, sizes);
  bool columnMajor = node.flag("storage_order");
  if (!node.wants(1))
    return {maxima};
  Tensor position = findMaxima(x, maxima, window);
  if (columnMajor) {
    Tensor rest = std::exchange(position, position.scalarLike(0));
    for (Dim size : llvm::reverse(x.shape().drop_front(2))) {
      position = position * size + rest % size;
      rest = rest / size;
    }
  }
  return {maxima,
          (maxima.positions(0) * x.size(1) + maxima.positions(1)) * product(x.shape().drop_front(2)) + position};
}

Tensor averagePool(Node &node, Tensor x, bool countsOverhang) {
  Window window(node, x.expectFloats());
  bool roundUp = node.flag("ceil_mode"), countsPadding = node.flag("count_include_pad");
  Shape sizes = window.slideOver(x, roundUp), none(window.rank, 0);
  Tensor total = slide(x, Combiner::Sum, window, window.low, sizes);
  bool isDilated = llvm::any_of(window.dilations, [](int64_t dilation) { return dilation > 1; });
  if ((countsPadding && (isDilated || countsOverhang)) ||
      (!roundUp && (countsPadding || (window.low == none && window.high == none))))
    return total / product(window.extents);
  // What a rounded-up window covers beyond the padding does not count, as in PyTorch and ONNX Runtime. PyTorch has no
  // dilated pool, so that follows ONNX's own tests, in which it does.
  Shape counted{1, 1};
  for (int64_t axis : llvm::seq(window.rank))
    counted.push_back(x.size(axis + 2) + (countsPadding ? window.low[axis] + window.high[axis] : 0));
  return total /
         slide(x.scalarLike(1).expand(counted), Combiner::Sum, window, countsPadding ? none : window.low, sizes);
}

} // namespace pliant::importer
