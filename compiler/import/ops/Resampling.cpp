// Operators that change the length of axes, and fill the new positions from the old: Pad and Resize.
#include "compiler/import/ops/Operators.h"

#include <cmath>

namespace pliant::importer {
namespace {

/// Pads with the tensor's own elements. Negative amounts cut first.
Tensor extendAxis(Tensor x, int64_t axis, Dim low, Dim high, StringRef mode) {
  Emitter &emitter = x.emitter();
  Dim kept = emitter.requireSize(x.size(axis) + min(low, 0) + min(high, 0), "cuts more from axis ", axis, " than ",
                                 x.shape(), " has");
  Dim added = max(low, 0) + max(high, 0);
  emitter.require(kept - min(added, 1), "cannot extend the empty axis ", axis, " of ", x.shape());
  x = x.slice(axis, max(-low, 0), kept);
  if (added == 0)
    return x;
  Tensor position = arange(emitter, kept + added) - max(low, 0);
  if (mode == "edge")
    return x.take(clamp(position, 0, kept - 1), axis);
  if (mode == "wrap")
    return x.take(floorMod(position, kept), axis);
  Dim period = max(2 * kept - 2, 1);
  Tensor phase = abs(position) % period;
  return x.take(minimum(phase, period - phase), axis);
}

Tensor pad(Node &node) {
  Emitter &emitter = node.emitter();
  Tensor x = node.input(0);
  StringRef mode = node.choice("mode", {"constant", "reflect", "edge", "wrap"});
  Tensor fill = node.opset() < 11 ? x.expectFloats().scalarLike(node.real("value", 0))
                                  : node.optionalInput(2).value_or(x.scalarLike(0));
  Axes axes = normalizeAxes(node.optionalInput(3) ? node.constantInput(3) : axisRange(0, x.rank()), x.rank());
  Shape pads = node.list("pads", 1, 11).value_or(Shape());
  if (pads.size() != 2 * axes.size())
    refuse("needs two pads for each of ", std::ssize(axes), " axes, not ", pads);
  for (Dim amount : pads)
    emitter.require(min(kAnySize.most - max(amount, 0), kAnySize.most + min(amount, 0)), "cannot pad by ", amount);

  Shape low(x.rank(), 0), shape(x.shape());
  for (auto [axis, before, after] : llvm::zip(axes, pads, ArrayRef(pads).drop_front(axes.size()))) {
    if (mode != "constant") {
      x = extendAxis(x, axis, before, after, mode);
      continue;
    }
    low[axis] = before;
    shape[axis] =
        emitter.requireSize(shape[axis] + before + after, "cuts more from axis ", axis, " than ", x.shape(), " has");
  }
  return mode == "constant" ? x.pad(low, shape, fill) : x;
}

Tensor centerCropPad(Node &node) {
  Tensor x = node.input(0);
  Axes axes = normalizeAxes(node.integers("axes", axisRange(0, x.rank())), x.rank());
  Shape low(x.rank(), 0), shape(x.shape());
  Shape sizes = node.input(1).expectIntegers().conform(Dim(std::ssize(axes)), "the list of sizes").contents();
  for (auto [axis, size] : llvm::zip(axes, sizes)) {
    shape[axis] = node.emitter().requireSize(size, "cannot crop to a size of ", size);
    low[axis] = floorDiv(max(shape[axis] - x.size(axis), 0), 2) - floorDiv(max(x.size(axis) - shape[axis], 0), 2);
  }
  return x.pad(low, shape, x.scalarLike(0));
}

/// How one axis is resized. Coordinates are float32, so that ties fall as they do in the frameworks that export them.
struct Stretch {
  int64_t axis;
  Dim from, to;
  Tensor scale;
  std::optional<Tensor> cropStart, cropEnd;
};

Tensor asFloat(Emitter &emitter, Dim value) { return scalarOf(emitter, value, emitter.getF32Type()); }

/// A size from a float that is not negative, rounded down.
Dim toSize(Tensor size) {
  Dim whole = size.toInt64().onlyElement();
  size.emitter().require(kAnySize.most - max(whole, 0), "its result would have a size of ", whole);
  return size.emitter().requireSize(whole, "a scale is negative");
}

Dim scaleSize(Dim size, Tensor scale) {
  scale.emitter().require(less(0, scale).onlyElement() - 1, "its scales must be positive");
  // Multiplying by a short binary fraction is exact, and so can stay symbolic. Any other product is rounded.
  constexpr int64_t denominator = 256;
  if (auto known = scale.constantElements())
    if (double numerator = known->front() * denominator; std::trunc(numerator) == numerator && numerator < 1 << 24)
      return floorDiv(size * static_cast<int64_t>(numerator), denominator);
  return toSize(scale * size);
}

SmallVector<Stretch> stretchesByScales(Tensor x, ArrayRef<int64_t> axes, Tensor scales) {
  scales = scales.expectFloats().conform(Dim(std::ssize(axes)), "the list of scales").toFloat32();
  SmallVector<Stretch> stretches;
  for (auto [position, axis] : llvm::enumerate(axes)) {
    Tensor scale = scales.slice(0, static_cast<int64_t>(position), 1).scalar();
    stretches.push_back({axis, x.size(axis), scaleSize(x.size(axis), scale), scale});
  }
  return stretches;
}

SmallVector<Stretch> stretchesBySizes(Tensor x, ArrayRef<int64_t> axes, Tensor sizes, StringRef policy) {
  Emitter &emitter = x.emitter();
  SmallVector<Stretch> stretches;
  std::optional<Tensor> common;
  for (auto [axis, given] :
       llvm::zip(axes, sizes.expectIntegers().conform(Dim(std::ssize(axes)), "the list of sizes").contents())) {
    Dim size = emitter.requireSize(given, "cannot resize to a size of ", given);
    Tensor scale = size == x.size(axis) ? asFloat(emitter, 1) : asFloat(emitter, size) / x.size(axis);
    stretches.push_back({axis, x.size(axis), size, scale});
    common = !common ? scale : policy == "not_larger" ? minimum(*common, scale) : maximum(*common, scale);
  }
  if (policy != "stretch")
    for (Stretch &stretch : stretches)
      stretch = {stretch.axis, stretch.from, toSize(*common * stretch.from + 0.5), *common};
  return stretches;
}

/// The attributes of Resize. Their defaults before opset 11, and for Upsample, are those of that time.
struct Resampler {
  explicit Resampler(Node &node)
      : mode(node.choice("mode", {"nearest", "linear", "cubic"})), antialias(node.flag("antialias")),
        excludeOutside(node.flag("exclude_outside")), cubicSlope(node.real("cubic_coeff_a", -0.75)),
        outsideValue(node.real("extrapolation_value", 0)) {
    if (node.opset() < 11)
      return;
    rounding = node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
    transform = node.choice("coordinate_transformation_mode",
                            {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                             "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  }

  bool crops() const { return transform == "tf_crop_and_resize"; }

  /// Where in the input each position of the result lies.
  Tensor sourceCoordinates(const Stretch &stretch) const {
    Emitter &emitter = stretch.scale.emitter();
    Tensor position = arange(emitter, stretch.to, emitter.getF32Type()),
           several = less(1, asFloat(emitter, stretch.to));
    Dim last = stretch.from - 1, gaps = max(stretch.to - 1, 1);
    if (transform == "asymmetric")
      return position / stretch.scale;
    if (transform == "align_corners")
      return position * last / gaps;
    if (stretch.cropStart && stretch.cropEnd) {
      Tensor start = *stretch.cropStart, end = *stretch.cropEnd, offset = position * (end - start) * last / gaps;
      return where(several, start * last + offset, 0.5 * (start + end) * last);
    }
    Tensor center = (position + 0.5) / stretch.scale;
    if (transform == "tf_half_pixel_for_nn")
      return center;
    if (transform == "half_pixel_symmetric")
      return 0.5 * (1 - stretch.to / (stretch.scale * stretch.from)) * stretch.from + center - 0.5;
    return transform == "pytorch_half_pixel" ? where(several, center - 0.5, 0) : center - 0.5;
  }

  Tensor nearest(Tensor coordinate, Tensor scale) const {
    Tensor below = floor(coordinate), above = ceil(coordinate);
    if (rounding.empty())
      return where(less(scale, 1), above, below);
    if (rounding == "floor" || rounding == "ceil")
      return rounding == "floor" ? below : above;
    Tensor fraction = coordinate - below;
    return where(rounding == "round_prefer_floor" ? lessEqual(fraction, 0.5) : less(fraction, 0.5), below, above);
  }

  Tensor weightAt(Tensor distance) const {
    if (mode == "linear")
      return maximum(1 - distance, 0);
    Tensor near = ((cubicSlope + 2) * distance - (cubicSlope + 3)) * distance * distance + 1;
    Tensor far = cubicSlope * (distance - 1) * (distance - 2) * (distance - 2);
    return where(less(distance, 1), near, where(less(distance, 2), far, 0));
  }

  static Tensor takeClamped(Tensor x, Tensor positions, int64_t axis) {
    return x.take(clamp(positions.toInt64(), 0, x.size(axis) - 1), axis);
  }

  /// Gathers each position's neighbours along a new axis, and sums over that.
  Tensor interpolate(Tensor x, Tensor coordinate, const Stretch &stretch) const {
    Tensor narrowing = antialias ? minimum(stretch.scale, 1) : stretch.scale.scalarLike(1);
    // With a result to compute, the scale is at least 1/from.
    double radius = mode == "linear" ? 1 : 2;
    Dim reach = toSize(ceil(antialias ? minimum(radius / narrowing, 2 * stretch.from) : radius / narrowing));
    Tensor offsets = (arange(x.emitter(), 2 * reach, coordinate.element()) - (reach - 1)).unsqueeze(1);
    Tensor neighbours = floor(coordinate) + offsets, distance = abs(neighbours - coordinate);
    Tensor weights = weightAt(antialias ? distance * narrowing : distance);
    if (excludeOutside)
      weights = where(lessEqual(0, neighbours) & less(neighbours, stretch.from), weights, 0);
    if (excludeOutside || antialias)
      weights = weights / weights.sum(0);
    weights = weights.cast(x.expectFloats().element());
    // A scale that turns out to be 1 must not carry a NaN from one image of a batch into the next.
    auto weigh = [&](Tensor positions, Tensor by) {
      by = by.unsqueeze(axisRange(by.rank(), by.rank() + x.rank() - stretch.axis - 1));
      return where(equal(by, 0), 0, takeClamped(x, positions, stretch.axis) * by);
    };
    if (!reach.constant() || reach.constant() < 1 || reach.constant() > 2)
      return weigh(neighbours, weights).sum(stretch.axis).squeeze(stretch.axis);
    // A few are written out, which keeps the rank, and so lets the tensor stay channel-last.
    auto term = [&](int64_t tap) { return weigh(neighbours.at(0, tap), weights.at(0, tap)); };
    Tensor total = term(0);
    for (int64_t tap = 1; tap < 2 * *reach.constant(); ++tap)
      total = total + term(tap);
    return total;
  }

  Tensor apply(Tensor x, const Stretch &stretch) const {
    auto scale = stretch.scale.constantElements();
    if (!crops() && stretch.from == stretch.to && scale && scale->front() == 1)
      return x;
    x.emitter().require(stretch.from - min(stretch.to, 1), "cannot resize the empty axis ", stretch.axis, " of ",
                        x.shape());
    constexpr int64_t kLongestAxis = 1 << 24;
    x.emitter().require(kLongestAxis - max(stretch.from, stretch.to), "cannot resize an axis from ", stretch.from,
                        " to ", stretch.to, ": its float32 coordinates can tell only ", kLongestAxis,
                        " positions apart");
    Tensor coordinate = sourceCoordinates(stretch);
    Tensor y = mode == "nearest" ? takeClamped(x, nearest(coordinate, stretch.scale), stretch.axis)
                                 : interpolate(x, coordinate, stretch);
    if (!crops())
      return y;
    Tensor inside = lessEqual(0, coordinate) & lessEqual(coordinate, stretch.from - 1);
    return where(inside.along(stretch.axis, y.rank()), y, outsideValue);
  }

  Tensor apply(Tensor x, ArrayRef<Stretch> stretches) const {
    if (mode != "nearest" && !x.element().isFloat())
      return applyToIntegers(x, stretches);
    // The innermost axis is the costly one to gather along, so it goes while the others are still short.
    for (const Stretch &stretch : llvm::reverse(stretches))
      x = apply(x, stretch);
    return x;
  }

  /// As in ONNX Runtime, a plain linear result is truncated, and a filtered one is rounded after each axis.
  Tensor applyToIntegers(Tensor x, ArrayRef<Stretch> stretches) const {
    Emitter &emitter = x.expectIntegers().emitter();
    bool isShort = x.element().getIntOrFloatBitWidth() <= 16;
    Type real = isShort ? emitter.getF32Type() : emitter.getF64Type();
    if (mode == "linear" && !antialias) {
      // The weights' sum may fall short of 1 by a rounding, which would take a whole step off a flat area.
      Tensor y = apply(x.cast(real), stretches);
      return (isShort ? y * (1 + 0x1p-22) : y).cast(x.element());
    }
    for (const Stretch &stretch : llvm::reverse(stretches))
      x = floor(apply(x.cast(real), stretch) + 0.5).cast(x.element());
    return x;
  }

  StringRef mode, rounding, transform = "asymmetric";
  bool antialias, excludeOutside;
  double cubicSlope, outsideValue;
};

Tensor upsample(Node &node) {
  Tensor x = node.input(0);
  if (node.opset() > 10)
    refuse("was replaced by Resize in opset 10");
  Tensor scales = node.opset() < 9 ? node.reals("scales") : node.input(1);
  return Resampler(node).apply(x, stretchesByScales(x, axisRange(0, x.rank()), scales));
}

Tensor resize(Node &node) {
  if (node.opset() < 11)
    return upsample(node);
  Tensor x = node.input(0);
  Resampler resampler(node);
  Axes axes = normalizeAxes(node.integers("axes", axisRange(0, x.rank())), x.rank());
  StringRef policy = node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  auto given = [&](size_t position) {
    std::optional<Tensor> tensor = node.optionalInput(position);
    return tensor && tensor->count() != 0 ? tensor : std::nullopt;
  };
  std::optional<Tensor> region = given(1), scales = given(2), sizes = given(3);
  if (scales.has_value() == sizes.has_value())
    refuse("needs either scales or sizes");
  auto stretches = scales ? stretchesByScales(x, axes, *scales) : stretchesBySizes(x, axes, *sizes, policy);
  if (resampler.crops()) {
    if (!region || !sizes)
      refuse("Pliant supports tf_crop_and_resize only with a region and sizes");
    int64_t count = std::ssize(axes), position = 0;
    Tensor ends = region->expectFloats().conform(Dim(2 * count), "the region").toFloat32();
    for (Stretch &stretch : stretches) {
      stretch.cropStart = ends.slice(0, position, 1);
      stretch.cropEnd = ends.slice(0, count + position++, 1);
    }
  }
  return resampler.apply(x, stretches);
}

const Family kFamily{
    {"CenterCropPad", centerCropPad},
    {"Pad", pad},
    {"Resize", resize},
    {"Upsample", upsample},
};

} // namespace
} // namespace pliant::importer
