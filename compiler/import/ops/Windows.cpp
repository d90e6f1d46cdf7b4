// Convolutions and pools: operators that slide a window over the spatial axes of [n, c, spatial...].
#include "compiler/import/ops/Operators.h"

namespace pliant::importer {
namespace {

constexpr int64_t kLongestWindow = std::numeric_limits<int32_t>::max();

Axes boundedList(Node &node, StringRef attribute, size_t count, int64_t least, Axes byDefault) {
  Axes values = node.integers(attribute, byDefault);
  if (values.size() != count || llvm::any_of(values, [&](int64_t v) { return v < least || v > kLongestWindow; }))
    refuse("its attribute '", attribute, "' must be ", std::to_string(count), " numbers from ", least, " to ",
           kLongestWindow, ", not ", Shape(ArrayRef(values)));
  return values;
}

/// The attributes that these operators share. Each list has an entry for each spatial axis.
struct Window {
  Window(Node &node, Tensor x, const Axes &defaultTaps = {})
      : rank(x.expectRank(3, kHighestRank).rank() - 2), taps(boundedList(node, "kernel_shape", rank, 1, defaultTaps)),
        strides(boundedList(node, "strides", rank, 1, Axes(rank, 1))),
        dilations(boundedList(node, "dilations", rank, 1, Axes(rank, 1))),
        padding(node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"})) {
    Axes pads = boundedList(node, "pads", 2 * rank, 0, Axes(2 * rank, 0));
    if (padding != "NOTSET" && llvm::any_of(pads, [](int64_t pad) { return pad != 0; }))
      refuse("has both 'pads' and 'auto_pad'");
    low.assign(pads.begin(), pads.begin() + rank);
    high.assign(pads.begin() + rank, pads.end());
  }

  Dim span(int64_t axis) const { return (taps[axis] - 1) * dilations[axis] + 1; }
  bool keepsSize() const { return padding.starts_with("SAME"); }

  void sharePadding(int64_t axis, Dim total) {
    low[axis] = padding == "SAME_UPPER" ? floorDiv(total, 2) : ceilDiv(total, 2);
    high[axis] = total - low[axis];
  }

  /// The spatial sizes of the result. Settles the padding, if that is automatic.
  Shape slideOver(Tensor x, bool roundUp) {
    Shape sizes;
    for (int64_t axis : llvm::seq(rank)) {
      Dim length = x.size(axis + 2), stride = strides[axis];
      if (keepsSize()) {
        sizes.push_back(ceilDiv(length, stride));
        sharePadding(axis, max((sizes.back() - 1) * stride + span(axis) - length, 0));
        continue;
      }
      Dim room = length + low[axis] + high[axis] - span(axis), size = floorDiv(room, stride) + 1;
      // Rounding up adds a last window, unless that would start in the padding.
      if (roundUp)
        size = max(ceilDiv(room, stride), min(ceilDiv(room, stride) + 1, ceilDiv(length + low[axis], stride)));
      bool fitsOneElement = provablyLessEqual(span(axis), 1 + low[axis] + high[axis]);
      if (!fitsOneElement)
        x.emitter().require(size - min(length, 1), "a window of ", span(axis), " does not fit in axis ", axis + 2,
                            " of ", x.shape());
      sizes.push_back(max(size, 0));
    }
    return sizes;
  }

  int64_t rank;
  Axes taps, strides, dilations;
  StringRef padding;
  Shape low, high;
};

template <typename T>
SmallVector<T> prefixed(std::initializer_list<T> front, const SmallVector<T> &rest) {
  SmallVector<T> all(front);
  all.append(rest);
  return all;
}

Tensor slide(Tensor x, Combiner combiner, const Window &window, const Shape &low, const Shape &sizes) {
  Emitter &emitter = x.emitter();
  return {emitter, emitter.make<graph::WindowOp>(
                       x.element(), prefixed({x.size(0), x.size(1)}, sizes), combiner, x.value(),
                       prefixed<int64_t>({1, 1}, window.taps), prefixed<int64_t>({1, 1}, window.strides),
                       prefixed<int64_t>({1, 1}, window.dilations), prefixed<Dim>({0, 0}, low))};
}

Tensor pool(Node &node, Tensor x, Combiner combiner) {
  Window window(node, x);
  Shape sizes = window.slideOver(x, node.flag("ceil_mode"));
  return slide(x, combiner, window, window.low, sizes);
}

Tensor maxPool(Node &node) {
  node.ignore({"storage_order"}); // It concerns only the second output.
  return pool(node, node.input(0).expectNumbers(), Combiner::Max);
}

Tensor lpPool(Node &node) {
  auto p = static_cast<double>(node.integer("p", 2));
  return pow(pool(node, pow(abs(node.input(0).expectFloats()), p), Combiner::Sum), 1 / p);
}

Tensor averagePool(Node &node) {
  Tensor x = node.input(0).expectFloats();
  Window window(node, x);
  bool roundUp = node.flag("ceil_mode"), countsPadding = node.flag("count_include_pad");
  Shape sizes = window.slideOver(x, roundUp), none(window.rank, 0);
  Tensor total = slide(x, Combiner::Sum, window, window.low, sizes);
  if (!roundUp && (countsPadding || (window.low == none && window.high == none)))
    return total / product(Shape(ArrayRef(window.taps)));
  // What a rounded-up window covers beyond the padding never counts, as in PyTorch and ONNX Runtime.
  Shape counted{1, 1};
  for (int64_t axis : llvm::seq(window.rank))
    counted.push_back(x.size(axis + 2) + (countsPadding ? window.low[axis] + window.high[axis] : 0));
  return total /
         slide(x.scalarLike(1).expand(counted), Combiner::Sum, window, countsPadding ? none : window.low, sizes);
}

Tensor localResponseNormalization(Node &node) {
  Emitter &emitter = node.emitter();
  Tensor x = node.input(0).expectFloats().expectRank(2, kHighestRank);
  int64_t size = node.integer("size");
  if (size < 1 || size > kLongestWindow)
    refuse("its attribute 'size' is ", size);
  Axes ones(x.rank(), 1), taps = ones;
  Shape low(x.rank(), 0);
  taps[1] = size;
  low[1] = (size - 1) / 2;
  Tensor energy(emitter, emitter.make<graph::WindowOp>(x.element(), x.shape(), Combiner::Sum, (x * x).value(), taps,
                                                       ones, ones, low));
  Tensor base = energy * (node.real("alpha", 1e-4F) / static_cast<double>(size)) + node.real("bias", 1);
  return x * pow(base, -node.real("beta", 0.75));
}

/// The operands of either convolution, with every size of the filter a number.
struct Convolution {
  Convolution(Node &node, bool transposed)
      : x(node.input(0).expectFloats().expectRank(3, kHighestRank)),
        filter(node.input(1).expectElementOf(x).expectRank(x.rank(), x.rank())), bias(node.optionalInput(2)),
        groups(node.integer("group", 1)), window(node, x, node.has("kernel_shape") ? Axes() : staticTaps()) {
    if (groups < 1)
      refuse("has ", groups, " groups");
    // The filter is [out, in/groups, taps...], or [in, out/groups, taps...] if it is transposed.
    Dim biases = bias ? bias->expectRank(1, 1).size(0) : filter.size(0) * filter.size(1);
    Dim whole = fixed(filter.size(0), transposed ? x.size(1) : biases);
    Dim part = fixed(filter.size(1), floorDiv(transposed ? biases : x.size(1), groups));
    filter = filter.conform(prefixed({whole, part}, Shape(ArrayRef(window.taps))), "the filter");
    if (mod(whole, groups) != 0)
      refuse("cannot divide the filter ", filter.shape(), " into ", groups, " groups");
    x = x.conform(x.shapeWith(1, transposed ? whole : part * groups), "the input");
  }

  /// Slides `taps`, which is [out, in/groups, taps...], over `input` by the channel-last primitive.
  Tensor slide(Tensor input, Tensor taps, const Axes &strides, const Shape &low, const Shape &sizes) const {
    Emitter &emitter = input.emitter();
    Shape shape = prefixed({input.size(0)}, sizes);
    shape.push_back(taps.size(0));
    Tensor channelLast = input.moveAxis(1, -1), tapsFirst = taps.moveAxis(1, -1).moveAxis(0, -1);
    return {emitter, emitter.make<graph::ConvOp>(input.element(), shape, channelLast.value(), tapsFirst.value(),
                                                 strides, window.dilations, low, groups)};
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
  Dim fixed(Dim size, Dim implied) const {
    if (!size.constant() && !implied.constant())
      refuse("its filter has the dynamic shape ", filter.shape(), "; fix those dimensions with --dim");
    return size.constant() ? size : implied;
  }

  Axes staticTaps() const {
    return llvm::map_to_vector(filter.shape().drop_front(2),
                               [&](Dim size) { return fixed(size, size).constant().value(); });
  }
};

Tensor convolution(Node &node) {
  Convolution conv(node, /*transposed=*/false);
  Shape sizes = conv.window.slideOver(conv.x, /*roundUp=*/false);
  return conv.finish(conv.slide(conv.x, conv.filter, conv.window.strides, conv.window.low, sizes));
}

/// Puts `stride - 1` zeros after each element along an axis.
Tensor spread(Tensor x, int64_t axis, int64_t stride) {
  Tensor column = x.unsqueeze(axis + 1);
  return column.pad(Shape(column.rank(), 0), column.shapeWith(axis + 1, stride), x.scalarLike(0))
      .reshape(x.shapeWith(axis, x.size(axis) * stride));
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

/// Without the products with zeros: each position within a stride has its own share of the taps, and so becomes an
/// output channel of one convolution, whose result is then interleaved.
Tensor byPhases(const Convolution &conv, Tensor filter, const Shape &sizes) {
  const Window &window = conv.window;
  Dim out = filter.size(0), in = filter.size(1);
  Shape whole{out, in}, split{out, in}, taps, low, coarse, phases, fine;
  Axes phasesFirst, tapsLast{0, 1}, interleaved{0};
  for (int64_t axis : llvm::seq(window.rank)) {
    Dim stride = window.strides[axis];
    taps.push_back(ceilDiv(window.taps[axis], stride));
    whole.push_back(taps.back() * stride);
    split.append({taps.back(), stride});
    phasesFirst.push_back(2 * axis + 3);
    tapsLast.push_back(2 * axis + 2);
    low.push_back(taps.back() - 1);
    coarse.push_back(ceilDiv(sizes[axis] + window.low[axis], stride));
    phases.push_back(stride);
    fine.push_back(coarse.back() * stride);
    interleaved.append({1 + axis, 1 + window.rank + axis});
  }
  phasesFirst.append(tapsLast);
  interleaved.push_back(1 + 2 * window.rank);
  filter = filter.pad(Shape(filter.rank(), 0), whole, filter.scalarLike(0)).reshape(split).transpose(phasesFirst);
  filter = filter.reshape(prefixed({product(phases) * out, in}, taps));
  for (int64_t axis : llvm::seq(window.rank))
    filter = filter.flip(axis + 2);

  Shape apart = prefixed({conv.x.size(0)}, coarse), together = prefixed({conv.x.size(0)}, fine);
  apart.append(phases);
  apart.push_back(out);
  together.push_back(out);
  Tensor y = conv.slide(conv.x, filter, Axes(window.rank, 1), low, coarse)
                 .reshape(apart)
                 .transpose(interleaved)
                 .reshape(together);
  for (int64_t axis : llvm::seq(window.rank))
    y = y.slice(axis + 1, window.low[axis], sizes[axis]);
  return y;
}

Tensor transposedConvolution(Node &node) {
  Convolution conv(node, /*transposed=*/true);
  Window &window = conv.window;
  Axes extra = boundedList(node, "output_padding", window.rank, 0, Axes(window.rank, 0));
  Axes wanted = node.has("output_shape") ? boundedList(node, "output_shape", window.rank, 0, {}) : Axes();

  Dim in = floorDiv(conv.filter.size(0), conv.groups), out = conv.filter.size(1);
  Shape taps(ArrayRef(window.taps)), sizes;
  Tensor filter = conv.filter.reshape(prefixed<Dim>({conv.groups, in, out}, taps))
                      .moveAxis(1, 2)
                      .reshape(prefixed({conv.groups * out, in}, taps));
  for (int64_t axis : llvm::seq(window.rank)) {
    Dim length = conv.x.size(axis + 2), full = (length - 1) * window.strides[axis] + extra[axis] + window.span(axis);
    Dim size = full - window.low[axis] - window.high[axis];
    if (!wanted.empty() || window.keepsSize()) {
      size = wanted.empty() ? length * window.strides[axis] : wanted[axis];
      window.sharePadding(axis, max(full - size, 0));
    }
    sizes.push_back(node.emitter().requireSize(size, "its padding exceeds the result of ", conv.x.shape()));
  }
  bool isPlain = conv.groups == 1 && window.rank <= kHighestRank / 4 &&
                 llvm::all_of(window.dilations, [](int64_t d) { return d == 1; });
  return conv.finish(isPlain ? byPhases(conv, filter, sizes) : bySpreading(conv, filter, sizes));
}

constexpr Operator kOperators[] = {
    {"AveragePool", averagePool},        {"Conv", convolution}, {"ConvTranspose", transposedConvolution},
    {"LRN", localResponseNormalization}, {"LpPool", lpPool},    {"MaxPool", maxPool},
};

} // namespace

ArrayRef<Operator> windowOperators() { return kOperators; }

} // namespace pliant::importer
