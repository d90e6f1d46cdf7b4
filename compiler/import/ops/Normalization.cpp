// Softmax and the norms. What is the same along a row is computed on the reduced shape, and then multiplied in.
#include "compiler/import/ops/Operators.h"
#include "compiler/interpret/Interpreter.h"
#include "compiler/ir/Symbols.h"

namespace pliant::importer {
namespace {

/// Before opset 13 the axis stood for itself and all those after it.
Axes softmaxAxes(Node &node, Tensor x) {
  return node.opset() >= 13 ? Axes{node.integer("axis", -1)} : x.axesFrom(node.integer("axis", 1));
}

template <Tensor (*Normalize)(Tensor, ArrayRef<int64_t>)>
Tensor overSoftmaxAxes(Node &node) {
  Tensor x = node.floatInput(0);
  return Normalize(x, softmaxAxes(node, x));
}

Tensor hardmax(Node &node) {
  Tensor x = node.floatInput(0);
  Axes axes = softmaxAxes(node, x);
  Tensor position = x.positions(axes.front());
  for (int64_t axis : llvm::drop_begin(axes))
    position = position * x.size(axis) + x.positions(axis);
  Tensor first = where(equal(x, x.reduce(Combiner::Max, axes)), position, x.count()).reduce(Combiner::Min, axes);
  return equal(position, first).cast(x.element());
}

double epsilon(Node &node) { return node.real("epsilon", 1e-5F); }

/// Statistics are computed in the input's type, which is never less precise than what `stash_type` may ask for.
Type stashType(Node &node) {
  Type type = carrierOf(node.emitter(), node.dataType("stash_type", DataType::Float32));
  if (!type.isFloat())
    refuse("its attribute 'stash_type' must be a floating-point type, not ", type);
  return type;
}

Tensor widened(Node &node, Tensor x) { return stashType(node).isF64() ? x.cast(stashType(node)) : x; }

struct Standardized {
  Tensor values, mean, inverseDeviation;
};

Standardized standardize(Tensor x, ArrayRef<int64_t> axes, double epsilon) {
  Tensor mean = x.expectFloats().mean(axes), centered = x - mean;
  Tensor inverseDeviation = inverseRootMeanSquare(centered, axes, epsilon);
  return {centered * inverseDeviation, mean, inverseDeviation};
}

Axes trailingAxes(Node &node, Tensor x) { return x.axesFrom(node.integer("axis", -1)); }

/// `x` with the sizes that a parameter fixes. The two must then be equal, since a norm does not broadcast its input.
Tensor fixedBy(Tensor x, Tensor parameter) {
  Shape shape(x.shape());
  for (auto [size, fixed] : llvm::zip(llvm::reverse(shape), llvm::reverse(parameter.shape())))
    if (!size.constant() && fixed.constant() && fixed != 1)
      size = fixed;
  return x.conform(shape, "the input");
}

Outputs layerNormalization(Node &node) {
  Tensor scale = node.input(1), x = fixedBy(node.floatInput(0), scale);
  auto [values, mean, inverseDeviation] = standardize(widened(node, x), trailingAxes(node, x), epsilon(node));
  Tensor y = values.cast(x.element()) * scale.expand(x.shape());
  if (std::optional<Tensor> bias = node.optionalInput(2))
    y = y + bias->expand(x.shape());
  DataType stash = node.dataType("stash_type", DataType::Float32);
  return {y, convert(mean, stash), convert(inverseDeviation, stash)};
}

Tensor rmsNormalization(Node &node) {
  Tensor scale = node.floatInput(1), x = widened(node, fixedBy(node.floatInput(0), scale));
  Tensor normalized = x * inverseRootMeanSquare(x, trailingAxes(node, x), epsilon(node));
  return (normalized.cast(scale.element()) * scale.expand(x.shape())).labelled(scale.dataType());
}

/// The input, with as many channels as its parameters have if that is a number.
Tensor channelInput(Node &node) {
  Tensor x = node.floatInput(0).expectRankAtLeast(2);
  Dim channels = node.input(1).expectRank(1).size(0);
  return channels.constant() ? x.conformAxis(1, channels, "the input") : x;
}

Tensor perChannel(Node &node, size_t position, Tensor x) {
  return node.floatInput(position).conform(x.size(1), "a parameter").cast(x.element());
}

Tensor channelAffine(Tensor x, Tensor scale, Tensor shift) {
  return x * scale.along(1, x.rank()) + shift.along(1, x.rank());
}

/// Whether `mean * scale` is known to be so small that it can go into the shift. Were it large, its rounding would
/// swamp the result.
bool isSmall(Tensor offset) {
  constexpr double kLargest = 64;
  Value largest = abs(offset).reduce(Combiner::Max, 0).toFloat64().value();
  return dependsOnConstantsAlone(largest) && *evaluateConstant(largest).toAttribute().value_begin<double>() <= kLargest;
}

/// With `spatial = 0`, each activation has statistics of its own.
Tensor normalizeActivations(Node &node) {
  Tensor x = node.floatInput(0).expectRankAtLeast(2);
  auto parameter = [&](size_t position) {
    return node.floatInput(position).conform(x.shape().drop_front(), "a parameter").cast(x.element());
  };
  node.ignore({"momentum"});
  return (x - parameter(3)) * (parameter(1) / sqrt(parameter(4) + epsilon(node))) + parameter(2);
}

Outputs batchNormalization(Node &node) {
  if (node.opset() < 14 && node.outputCount() > 1 && !node.outputName(1).empty())
    refuse("Pliant does not support training mode before opset 14");
  if (!node.flag("spatial", true))
    return {normalizeActivations(node)};
  Tensor x = channelInput(node), mean = perChannel(node, 3, x), variance = perChannel(node, 4, x);
  double momentum = node.real("momentum", 0.9F);
  Outputs outputs(1);
  std::optional<Tensor> centered;
  if (node.flag("training_mode")) {
    Axes axes = joined<int64_t>(0, axisRange(2, x.rank()));
    Tensor batchMean = x.mean(axes);
    centered = x - batchMean;
    auto update = [&](Tensor &running, Tensor current, size_t position) {
      current = current.squeeze(axes);
      outputs.push_back(convert(running * momentum + current * (1 - momentum), node.input(position).dataType()));
      running = current;
    };
    update(mean, batchMean, 3);
    update(variance, (*centered * *centered).mean(axes), 4);
  }
  Tensor scale = perChannel(node, 1, x) / sqrt(variance + epsilon(node));
  Tensor shift = perChannel(node, 2, x), offset = mean * scale;
  if (!centered && !isSmall(offset))
    centered = x - mean.along(1, x.rank());
  outputs[0] = centered ? channelAffine(*centered, scale, shift) : channelAffine(x, scale, shift - offset);
  return outputs;
}

Tensor instanceNormalization(Node &node) {
  Tensor x = channelInput(node), scale = perChannel(node, 1, x), shift = perChannel(node, 2, x);
  return channelAffine(standardize(x, axisRange(2, x.rank()), epsilon(node)).values, scale, shift);
}

Tensor groupNormalization(Node &node) {
  // Before opset 21 the parameters were for each group, and not for each channel.
  bool perGroup = node.opset() < 21;
  Tensor x = perGroup ? node.floatInput(0).expectRankAtLeast(2) : channelInput(node);
  int64_t groups = node.count("num_groups");
  node.emitter().require(-mod(x.size(1), groups), "cannot divide ", x.size(1), " channels into ", groups, " groups");
  Tensor grouped = widened(node, x).splitAxis(1, {groups, floorDiv(x.size(1), groups)});
  Tensor y = standardize(grouped, axisRange(2, grouped.rank()), epsilon(node)).values.cast(x.element());

  Shape parameterShape(grouped.rank() - 1, 1);
  std::copy_n(grouped.shape().begin() + 1, perGroup ? 1 : 2, parameterShape.begin());
  auto parameter = [&](size_t position) {
    return perChannel(node, position, perGroup ? y : x).reshape(parameterShape);
  };
  Tensor stretched = y * parameter(1);
  return (stretched + parameter(2)).reshape(x.shape());
}

Tensor meanVarianceNormalization(Node &node) {
  Tensor x = node.floatInput(0);
  Axes axes = node.integers("axes", Axes{0, 2, 3});
  if (axes.empty())
    axes = axisRange(0, x.rank());
  Tensor centered = x - x.mean(axes);
  return centered * (1 / (sqrt((centered * centered).mean(axes)) + node.real("epsilon", 1e-9F)));
}

Tensor lpNormalization(Node &node) {
  Tensor x = node.floatInput(0);
  int64_t axis = node.integer("axis", -1), p = node.integerWithin("p", 1, 2, 2);
  Tensor norm = p == 1 ? abs(x).sum(axis) : sqrt((x * x).sum(axis));
  return x * where(equal(norm, 0), 0, 1 / norm);
}

const Family kFamily{
    {"BatchNormalization", batchNormalization},
    {"GroupNormalization", groupNormalization},
    {"Hardmax", hardmax},
    {"InstanceNormalization", instanceNormalization},
    {"LayerNormalization", layerNormalization},
    {"LogSoftmax", overSoftmaxAxes<logSoftmax>},
    {"LpNormalization", lpNormalization},
    {"MeanVarianceNormalization", meanVarianceNormalization},
    {"RMSNormalization", rmsNormalization},
    {"Softmax", overSoftmaxAxes<softmax>},
};

} // namespace
} // namespace pliant::importer
