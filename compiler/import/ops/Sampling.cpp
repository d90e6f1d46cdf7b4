// Reading an image at coordinates that are data. Images are made channel-last, so that each read is a whole pixel.
#include "compiler/import/Loop.h"
#include "compiler/import/ops/Window.h"

namespace pliant::importer {
namespace {

/// Each more axis multiplies the pixels that one sample reads.
constexpr int64_t kMostSpatialAxes = 4;

/// One of the positions along an axis that a sample reads.
struct Tap {
  Tensor index; ///< Inside the image.
  std::optional<Tensor> weight, counts;
};
using Taps = SmallVector<Tap, 2>;

/// The weighted pixel of each combination of taps, from image number `item` of [n, spatial..., c].
Tensors termsOf(Tensor images, Tensor item, ArrayRef<Taps> axes, const SmallVector<Tap> &chosen = {}) {
  Tensors terms;
  if (chosen.size() < axes.size()) {
    for (const Tap &tap : axes[chosen.size()])
      terms.append(termsOf(images, item, axes, joined<Tap>(chosen, tap)));
    return terms;
  }
  Tensors indices{item.unsqueeze(-1)};
  Shape shape = indices[0].shapeWith(-1, images.size(-1));
  std::optional<Tensor> weight, counts;
  for (const Tap &tap : chosen) {
    shape = broadcastShapes(shape, indices.emplace_back(tap.index.unsqueeze(-1)).shape());
    weight = weight && tap.weight ? *weight * *tap.weight : tap.weight;
    counts = counts && tap.counts ? *counts & *tap.counts : tap.counts;
  }
  Axes sources = joined<int64_t>(Axes(indices.size(), -1), std::ssize(shape) - 1);
  Tensor pixel = images.gather(indices, sources, shape);
  if (weight)
    pixel = pixel.cast(weight->element()) * weight->unsqueeze(-1);
  return {counts ? where(counts->unsqueeze(-1), pixel, 0) : pixel};
}

Tensor combined(Function function, ArrayRef<Tensor> terms) {
  return terms.size() == 1 ? terms[0] : map(function, {combined(function, terms.drop_back()), terms.back()});
}

/// The taps of a coordinate, wherever they fall.
Taps tapsAt(Tensor x, StringRef mode) {
  if (mode == "nearest")
    return {{round(x).toInt64()}};
  Tensor below = floor(x), t = x - below;
  if (mode.ends_with("linear"))
    return {{below.toInt64(), 1 - t}, {(below + 1).toInt64(), t}};
  constexpr double a = -0.75;
  auto near = [](Tensor d) { return ((a + 2) * d - (a + 3)) * d * d + 1; };
  auto far = [](Tensor d) { return ((a * d - 5 * a) * d + 8 * a) * d - 4 * a; };
  return {{(below - 1).toInt64(), far(t + 1)},
          {below.toInt64(), near(t)},
          {(below + 1).toInt64(), near(1 - t)},
          {(below + 2).toInt64(), far(2 - t)}};
}

/// Brings taps into an axis of this size. `mirrorsCentres` reflects about the outer pixels, and not about their edges.
Taps confined(Taps taps, Dim size, StringRef padding, bool mirrorsCentres = false) {
  for (Tap &tap : taps) {
    Tensor inside = clamp(tap.index, 0, size - 1);
    if (padding == "zeros")
      tap.counts = equal(inside, tap.index);
    if (padding == "reflection") {
      Dim period = mirrorsCentres ? max(2 * size - 2, 1) : 2 * size;
      Tensor phase = floorMod(tap.index, period);
      inside = minimum(phase, (mirrorsCentres ? period : period - 1) - phase);
    }
    tap.index = inside;
  }
  return taps;
}

Tensor gridSample(Node &node) {
  StringRef mode = node.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  StringRef padding = node.choice("padding_mode", {"zeros", "border", "reflection"});
  bool aligned = node.flag("align_corners");
  Tensor x = node.input(0).expectRank(3, 2 + kMostSpatialAxes), grid = node.floatInput(1).expectRank(x.rank());
  int64_t rank = x.rank() - 2;
  Shape shape = grid.shapeWith(-1, rank);
  shape[0] = x.size(0);
  grid = grid.conform(shape, "the grid").cast(x.element().isF64() ? x.element() : grid.element());
  SmallVector<Taps> axes;
  for (int64_t axis : llvm::seq(rank)) {
    Dim size = x.size(axis + 2);
    Tensor shifted = grid.at(-1, rank - 1 - axis) + 1;
    axes.push_back(
        confined(tapsAt(aligned ? shifted / 2 * (size - 1) : (shifted * size - 1) / 2, mode), size, padding, aligned));
  }
  Tensors terms = termsOf(x.moveAxis(1, -1), grid.at(-1, 0).positions(0), axes);
  return combined(Function::Add, terms).moveAxis(-1, 1).cast(x.element());
}

Tensor affineGrid(Node &node) {
  Emitter &emitter = node.emitter();
  Shape sizes = node.input(1).expectIntegers().contents();
  int64_t rank = std::ssize(sizes) - 2;
  if (rank != 2 && rank != 3)
    refuse("needs 4 or 5 sizes, not ", sizes);
  Tensor theta = node.floatInput(0).conform({sizes[0], rank, rank + 1}, "theta").unsqueeze(axisRange(1, rank + 1));
  bool aligned = node.flag("align_corners");
  Tensor y = theta.at(-1, rank);
  for (int64_t axis : llvm::seq(rank)) {
    Dim size = emitter.requireSize(sizes[axis + 2], "the shape ", sizes, " has a negative size");
    Tensor coordinate = (2 * arange(emitter, size, theta.element()) - (size - 1)) / (aligned ? max(size - 1, 1) : size);
    y = y + theta.at(-1, rank - 1 - axis) * coordinate.along(axis + 1, rank + 2);
  }
  return y;
}

/// Where regions lie along one axis of the image: both are [regions].
struct Extent {
  Tensor start, bin;
  Dim bins;
};

/// [regions, bins, bins, c], from this many samples along each axis of each bin.
Tensor poolRegions(Tensor images, Tensor items, ArrayRef<Extent> extents, ArrayRef<Dim> samples, bool averages) {
  Emitter &emitter = images.emitter();
  SmallVector<Taps> axes;
  for (auto [axis, extent] : llvm::enumerate(extents)) {
    auto steps = [&](Dim count, size_t place) {
      return arange(emitter, count, images.element()).along(static_cast<int64_t>(place), 5);
    };
    Dim size = images.shape()[axis + 1];
    Tensor bin = extent.bin.along(0, 5);
    Tensor x = extent.start.along(0, 5) + steps(extent.bins, axis + 1) * bin +
               (steps(samples[axis], axis + 3) + 0.5) * bin / samples[axis];
    for (Tap &tap : axes.emplace_back(confined(tapsAt(clamp(x, 0, size - 1), "linear"), size, "border")))
      tap.counts = lessEqual(-1, x) & lessEqual(x, size);
  }
  Tensors terms = termsOf(images, items.along(0, 5), axes);
  if (averages)
    return combined(Function::Add, terms).sum({3, 4}).squeeze({3, 4}) / max(product(samples), 1);
  Tensor peaks = combined(Function::Max, terms).reduce(Combiner::Max, {3, 4}).squeeze({3, 4});
  return where(equal(scalarOf(emitter, product(samples)), 0), 0, peaks);
}

Tensor alignRegions(Node &node) {
  Tensor images = node.floatInput(0).expectRank(4).moveAxis(1, -1), items = node.input(2).expectRank(1);
  Tensor corners = node.input(1).conform({items.size(0), 4}, "the tensor of regions") * node.real("spatial_scale", 1);
  items.expectWithin(0, images.size(0) - 1, "a batch index");
  bool centred = node.opset() >= 16 &&
                 node.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == "half_pixel";
  bool averages = node.choice("mode", {"avg", "max"}) == "avg";
  SmallVector<Extent> extents;
  for (auto [column, attribute] : {std::pair(1, "output_height"), std::pair(0, "output_width")}) {
    Tensor start = corners.at(1, column) - (centred ? 0.5 : 0),
           length = corners.at(1, column + 2) - (centred ? 0.5 : 0) - start;
    Dim bins = node.count(attribute, 1);
    extents.push_back({start, (centred ? length : maximum(length, 1)) / bins, bins});
  }
  if (node.integer("sampling_ratio", 0) > 0)
    return poolRegions(images, items, extents, Shape(2, node.count("sampling_ratio")), averages).moveAxis(-1, 1);
  // Each region has as many samples as its own size asks for.
  auto poolOne = [&](Dim region, const Tensors &) {
    SmallVector<Extent> own;
    Shape samples;
    for (const Extent &extent : extents) {
      own.push_back({extent.start.slice(0, region, 1), extent.bin.slice(0, region, 1), extent.bins});
      samples.push_back(max(ceil(own.back().bin).toInt32().onlyElement(), 0));
    }
    return Trip{.rows = {poolRegions(images, items.slice(0, region, 1), own, samples, averages).squeeze(0)}};
  };
  return repeat(node.emitter(), items.size(0), {}, poolOne).stacked[0].moveAxis(-1, 1);
}

Tensor maxPoolRegions(Node &node) {
  Emitter &emitter = node.emitter();
  Tensor images = node.floatInput(0).expectRank(4).moveAxis(1, -1), regions = node.input(1).expectRank(2);
  regions = regions.conform({regions.size(0), 5}, "the tensor of regions");
  Tensor unrounded = regions * node.real("spatial_scale", 1),
         corners = where(less(unrounded, 0), ceil(unrounded - 0.5), floor(unrounded + 0.5));
  Axes bins = boundedList(node, "pooled_shape", 2, 1, {});
  SmallVector<Taps> axes;
  for (int64_t axis : {0, 1}) {
    Dim size = images.size(axis + 1);
    Tensor start = corners.at(1, 2 - axis).along(0, 5),
           bin = maximum(corners.at(1, 4 - axis).along(0, 5) - start + 1, 1) / Dim(bins[axis]);
    Tensor number = arange(emitter, bins[axis], images.element()).along(axis + 1, 5);
    Tensor first = clamp(floor(number * bin) + start, 0, size).toInt64(),
           end = clamp(ceil((number + 1) * bin) + start, 0, size).toInt64();
    // Every bin reads as many pixels as the longest, and a shorter one repeats its last.
    Dim longest = max((end - first).flatten().reduce(Combiner::Max, 0).onlyElement(), 1);
    Tensor index = minimum(first + arange(emitter, longest, first.element()).along(axis + 3, 5), end - 1);
    axes.push_back({{maximum(index, 0), std::nullopt, less(first, end)}});
  }
  Tensor items = regions.at(1, 0).toInt64().expectWithin(0, images.size(0) - 1, "a batch index");
  return termsOf(images, items.along(0, 5), axes)[0].reduce(Combiner::Max, {3, 4}).squeeze({3, 4}).moveAxis(-1, 1);
}

/// Samples every tap of every window, and multiplies those columns by the filter.
Tensor deformableConvolution(Node &node) {
  Tensor x = node.floatInput(0).expectRank(3, 2 + kMostSpatialAxes), filter = node.input(1).expectRank(x.rank());
  Window window(
      node, x, llvm::map_to_vector(filter.shape().drop_front(2), [](Dim size) { return size.constant().value_or(0); }));
  Shape sizes = window.slideOver(x, /*roundUp=*/false), taps(ArrayRef(window.taps));
  Dim batch = x.size(0), groups = node.count("group", 1), fields = node.count("offset_group", 1),
      places = product(sizes), area = product(taps);
  Dim in = filter.size(1), out = floorDiv(filter.size(0), groups), channels = in * groups,
      perField = floorDiv(channels, fields);
  filter = filter.conform(joined(out * groups, in, taps), "the filter").reshape({groups, out, in, area});
  x = x.conformAxis(1, channels, "the input").conform(x.shapeWith(1, perField * fields), "the input");
  Tensor images = x.reshape(joined(batch * fields, perField, x.shape().drop_front(2))).moveAxis(1, -1);

  // Samples are [batch, places, area, fields].
  auto perSample = [&](Tensor given, Dim each, StringRef what) {
    return given.conform(joined(batch, fields * area * each, sizes), what)
        .reshape({batch, fields, area, each, places})
        .transpose({3, 0, 4, 2, 1});
  };
  Tensor offsets = perSample(node.input(2), window.rank, "the tensor of offsets"), like = offsets.at(0, 0);
  SmallVector<Taps> axes;
  for (int64_t axis : llvm::seq(window.rank)) {
    auto along = [&](int64_t flat, ArrayRef<Dim> parts) {
      return like.positions(flat) / product(parts.drop_front(axis + 1)) % parts[axis];
    };
    Tensor regular =
        along(1, sizes) * Dim(window.strides[axis]) + along(2, taps) * Dim(window.dilations[axis]) - window.low[axis];
    axes.push_back(
        confined(tapsAt(regular.cast(x.element()) + offsets.at(0, axis), "linear"), x.size(axis + 2), "zeros"));
  }
  Tensor samples = combined(Function::Add, termsOf(images, like.positions(0) * fields + like.positions(3), axes));
  if (std::optional<Tensor> mask = node.optionalInput(4))
    samples = samples * perSample(*mask, 1, "the mask").moveAxis(0, -1);
  Tensor columns =
      samples.reshape({batch * places, area, groups, in}).moveAxis(2, 0).reshape({groups, batch * places, area * in});
  Tensor y = matmul(columns, filter.transpose({0, 3, 2, 1}).reshape({groups, area * in, out}));
  y = y.reshape({groups, batch, places, out}).transpose({1, 0, 3, 2}).reshape(joined(batch, groups * out, sizes));
  std::optional<Tensor> bias = node.optionalInput(3);
  return bias ? y + bias->conform(y.size(1), "the bias").along(1, y.rank()) : y;
}

const Family kFamily{
    {"AffineGrid", affineGrid}, {"DeformConv", deformableConvolution},
    {"GridSample", gridSample}, {"MaxRoiPool", maxPoolRegions},
    {"RoiAlign", alignRegions},
};

} // namespace
} // namespace pliant::importer
