// Convolutions, forwards and transposed.
#include "compiler/import/ops/Window.h"

namespace pliant::importer {
namespace {

/// The operands of either convolution, with each size of the filter a number where one can be had.
struct Convolution {
  Convolution(Node &node, Tensor input, Tensor weights, std::optional<Tensor> bias, bool transposed)
      : x(input.expectRankAtLeast(3)), filter(weights.expectElementOf(x).expectRank(x.rank())), bias(bias),
        groups(node.count("group", 1)), window(node, x, node.has("kernel_shape") ? Axes() : staticTaps()) {
    if (!node.has("kernel_shape"))
      window.extents.assign(filter.shape().begin() + 2, filter.shape().end());
    for (Dim extent : window.extents)
      node.emitter().require(extent - 1, "its filter ", filter.shape(), " has no taps");
    // The filter is [out, in/groups, taps...], or [in, out/groups, taps...] if it is transposed.
    Dim biases = bias ? bias->expectRank(1).size(0) : transposed ? filter.size(1) * groups : filter.size(0);
    Dim whole = fixed(filter.size(0), transposed ? x.size(1) : biases);
    Dim part = fixed(filter.size(1), floorDiv(transposed ? biases : x.size(1), groups));
    filter = filter.conform(joined(whole, part, window.extents), "the filter");
    node.emitter().requireEqual(mod(whole, groups), 0, "cannot divide the filter ", filter.shape(), " into ", groups,
                                " groups");
    x = x.conformAxis(1, transposed ? whole : part * groups, "the input");
  }

  bool isStatic() const { return typeOf(filter.value()).getStaticShape().has_value(); }

  /// Slides `taps`, which is [out, in/groups, taps...], over `input` by the channel-last primitive.
  Tensor slide(Tensor input, Tensor taps, const Axes &strides, const Shape &low, const Shape &sizes) const {
    if (!isStatic()) {
      Window moved = window;
      moved.strides = strides;
      moved.low = low;
      return slideDynamicFilter(input, taps, groups, moved, sizes);
    }
    Emitter &emitter = input.emitter();
    Shape shape = joined(input.size(0), sizes, taps.size(0));
    Tensor channelLast = input.moveAxis(1, -1), tapsFirst = taps.moveAxis(1, -1).moveAxis(0, -1);
    return {emitter, emitter.make<graph::ConvOp>(input.element(), shape, channelLast.value(), tapsFirst.value(),
                                                 strides, window.dilations, low, groups, nullptr, nullptr)};
  }

  /// Takes a channel-last result back to the source's layout, and adds the bias.
  Tensor finish(Tensor y) const {
    y = y.moveAxis(-1, 1);
    return bias ? y + bias->conform(y.size(1), "the bias").along(1, y.rank()) : y;
  }

  Tensor x, filter;
  std::optional<Tensor> bias;
  int64_t groups;
  Window window;

private:
  static Dim fixed(Dim size, Dim implied) { return size.constant() || !implied.constant() ? size : implied; }

  Axes staticTaps() const {
    return llvm::map_to_vector(filter.shape().drop_front(2), [](Dim size) { return size.constant().value_or(1); });
  }
};

/// Puts `stride - 1` zeros after each element along an axis.
Tensor spread(Tensor x, int64_t axis, int64_t stride) {
  return x.unsqueeze(axis + 1).withLength(axis + 1, stride).reshape(x.shapeWith(axis, x.size(axis) * stride));
}

/// An ordinary convolution of the spread-out input with the mirrored filter.
Tensor bySpreading(const Convolution &conv, Tensor filter, const Shape &sizes) {
  const Window &window = conv.window;
  Tensor x = conv.x;
  Shape low;
  for (int64_t axis : llvm::seq(window.rank)) {
    x = spread(x, axis + 2, window.strides[axis]);
    Dim cut = max(window.low[axis] - window.span(axis) + 1, 0);
    x = x.slice(axis + 2, cut, max(x.size(axis + 2) - cut, 0));
    low.push_back(max(window.span(axis) - 1 - window.low[axis], 0));
    filter = filter.flip(axis + 2);
  }
  return conv.slide(x, filter, Axes(window.rank, 1), low, sizes);
}

/// The filter is [phases..., out, in, taps...], and the result [images, coarse..., phases..., out].
Tensor convolvePhases(const Convolution &conv, Tensor filter, const Shape &coarse) {
  int64_t rank = conv.window.rank;
  ArrayRef<Dim> channels = filter.shape().take_front(rank + 1), taps = filter.shape().take_back(rank);
  Shape shape = joined(conv.x.size(0), coarse, channels);
  if (product(taps) == 0)
    return filter.scalarLike(0).expand(shape);
  filter = filter.reshape(joined(product(channels), filter.size(rank + 1), taps));
  for (int64_t axis : llvm::seq(rank))
    filter = filter.flip(axis + 2);
  Shape low = llvm::map_to_vector(taps, [](Dim count) { return count - 1; });
  return conv.slide(conv.x, filter, Axes(rank, 1), low, coarse).reshape(shape);
}

/// The same, without the zeros that pad the filter to whole strides along this axis and later ones: a tap of 0 would
/// pass a NaN on. The phases that have one tap more than the rest get a convolution of their own.
Tensor convolveOwnTaps(const Convolution &conv, Tensor filter, const Shape &coarse, int64_t axis = 0) {
  const Window &window = conv.window;
  if (axis == window.rank)
    return convolvePhases(conv, filter, coarse);
  int64_t stride = window.strides[axis], longer = window.taps[axis] % stride;
  if (longer == 0)
    return convolveOwnTaps(conv, filter, coarse, axis + 1);
  Tensor shorter =
      filter.slice(axis, longer, stride - longer).slice(window.rank + 2 + axis, 0, window.taps[axis] / stride);
  Tensor first = convolveOwnTaps(conv, filter.slice(axis, 0, longer), coarse, axis + 1);
  return concat({first, convolveOwnTaps(conv, shorter, coarse, axis + 1)}, 1 + window.rank + axis);
}

/// Without the products with zeros: each position within a stride, its phase, has its own share of the taps. Phases
/// become output channels of an ordinary convolution, whose result is then interleaved.
Tensor byPhases(const Convolution &conv, Tensor filter, const Shape &sizes) {
  const Window &window = conv.window;
  Dim out = filter.size(0), in = filter.size(1);
  Shape whole{out, in}, split{out, in}, coarse, fine;
  Axes phaseAxes, tapAxes, interleaved{0};
  for (int64_t axis : llvm::seq(window.rank)) {
    Dim stride = window.strides[axis], taps = ceilDiv(window.taps[axis], stride);
    whole.push_back(taps * stride);
    split.append({taps, stride});
    phaseAxes.push_back(2 * axis + 3);
    tapAxes.push_back(2 * axis + 2);
    coarse.push_back(ceilDiv(sizes[axis] + window.low[axis], stride));
    fine.push_back(coarse.back() * stride);
    interleaved.append({1 + axis, 1 + window.rank + axis});
  }
  Axes phasesFirst = joined<int64_t>(phaseAxes, 0, 1, tapAxes);
  interleaved.push_back(1 + 2 * window.rank);
  filter = filter.pad(Shape(filter.rank(), 0), whole, filter.scalarLike(0)).reshape(split).transpose(phasesFirst);
  Tensor y = convolveOwnTaps(conv, filter, coarse).transpose(interleaved).reshape(joined(conv.x.size(0), fine, out));
  for (int64_t axis : llvm::seq(window.rank))
    y = y.slice(axis + 1, window.low[axis], sizes[axis]);
  return y;
}

Tensor transposedConvolution(Node &node) {
  Convolution conv(node, node.floatInput(0), node.input(1), node.optionalInput(2), /*transposed=*/true);
  Window &window = conv.window;
  Axes extra = boundedList(node, "output_padding", window.rank, 0, Axes(window.rank, 0));
  Axes wanted = node.has("output_shape") ? boundedList(node, "output_shape", window.rank, 0, {}) : Axes();

  Dim in = floorDiv(conv.filter.size(0), conv.groups), out = conv.filter.size(1);
  Shape taps = window.extents, sizes;
  Tensor filter = conv.filter.reshape(joined(conv.groups, in, out, taps))
                      .moveAxis(1, 2)
                      .reshape(joined(conv.groups * out, in, taps));
  for (int64_t axis : llvm::seq(window.rank)) {
    Dim length = conv.x.size(axis + 2), full = (length - 1) * window.strides[axis] + extra[axis] + window.span(axis);
    Dim size = full - window.low[axis] - window.high[axis];
    if (!wanted.empty() || window.keepsSize()) {
      size = wanted.empty() ? length * window.strides[axis] : wanted[axis];
      window.sharePadding(axis, max(full - size, 0));
    }
    sizes.push_back(node.emitter().requireSize(size, "its padding exceeds the result of ", conv.x.shape()));
  }
  bool isPlain = conv.isStatic() && conv.groups == 1 && window.rank <= kHighestRank / 4 &&
                 llvm::all_of(window.dilations, [](int64_t d) { return d == 1; });
  return conv.finish(isPlain ? byPhases(conv, filter, sizes) : bySpreading(conv, filter, sizes));
}

const Family kFamily{
    {"Conv", [](Node &node) { return convolve(node, node.floatInput(0), node.input(1), node.optionalInput(2)); }},
    {"ConvTranspose", transposedConvolution},
};

} // namespace

Tensor convolve(Node &node, Tensor x, Tensor filter, std::optional<Tensor> bias) {
  Convolution conv(node, x, filter, bias, /*transposed=*/false);
  Shape sizes = conv.window.slideOver(conv.x, /*roundUp=*/false);
  return conv.finish(conv.slide(conv.x, conv.filter, conv.window.strides, conv.window.low, sizes));
}

} // namespace pliant::importer
