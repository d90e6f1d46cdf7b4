// What ONNX Runtime's quantisers and optimisers write beside the standard operators.
#include "compiler/import/ops/Codes.h"
#include "compiler/import/ops/Window.h"

namespace pliant::importer {
namespace {

/// Of an input that its scale and zero point follow.
Tensor valuesAt(Node &node, size_t position) {
  Tensor scale = node.floatInput(position + 1).scalar();
  return centred(node.input(position).expectIntegers(), optionalScalar(node, position + 2)).cast(scale.element()) *
         scale;
}

/// By the scale at `position` and the zero point after it. Without that, the codes have the first input's type.
Tensor codesBy(Node &node, size_t position, Tensor values) {
  std::optional<Tensor> zero = optionalScalar(node, position + 1);
  return quantize(values / node.input(position).scalar(), zero, zero.value_or(node.input(0)).dataType());
}

Tensor globalAveragePool(Node &node) {
  Tensor x = valuesAt(node, 0).expectRankAtLeast(3);
  return codesBy(node, 3, x.mean(node.flag("channels_last") ? axisRange(1, x.rank() - 1) : axisRange(2, x.rank())));
}

Tensor quantizedAveragePool(Node &node) {
  int64_t channels = node.flag("channels_last") ? -1 : 1;
  Tensor means = averagePool(node, valuesAt(node, 0).moveAxis(channels, 1), /*countsOverhang=*/true);
  return codesBy(node, 3, means.moveAxis(1, channels));
}

Tensor channelLastMaxPool(Node &node) {
  return maxPool(node, node.input(0).moveAxis(-1, 1))[0].value().moveAxis(1, -1);
}

Tensor quantizedMean(Node &node) {
  Tensor x = valuesAt(node, 0);
  Axes axes = node.integers("axes", Axes());
  axes = axes.empty() ? axisRange(0, x.rank()) : normalizeAxes(axes, x.rank());
  return codesBy(node, 3, node.flag("keepdims", true) ? x.mean(axes) : x.mean(axes).squeeze(axes));
}

Tensor quantizedSoftmax(Node &node) {
  Tensor x = valuesAt(node, 0);
  int64_t axis = normalizeAxis(node.integer("axis", -1), x.rank());
  return codesBy(node, 3, softmax(x, axisRange(axis, node.integer("opset") < 13 ? x.rank() : axis + 1)));
}

Tensor quantizedConcat(Node &node) {
  if (node.inputCount() < 5 || node.inputCount() % 3 != 2)
    refuse("needs a scale and a zero point, and then a tensor, a scale and a zero point for each part");
  Tensors parts;
  for (size_t position = 2; position < node.inputCount(); position += 3)
    parts.push_back(codesBy(node, 0, valuesAt(node, position)));
  return concat(parts, node.integer("axis"));
}

Tensor quantizedGemm(Node &node) {
  auto operand = [&](size_t position, StringRef flag) {
    Tensor x = node.input(position).expectIntegers().expectRank(2);
    return node.flag(flag) ? x.transpose({1, 0}) : x;
  };
  Tensor sums = centredProduct(operand(0, "transA"), node.input(2).scalar(), operand(3, "transB"), node.input(5));
  if (std::optional<Tensor> bias = node.optionalInput(6))
    sums = sums + bias->expand(sums.shape());
  Tensor scale = scaled(node.floatInput(1).scalar() * node.input(4), node.real("alpha", 1));
  Tensor y = scaledSums(sums, scale);
  return node.optionalInput(7) ? codesBy(node, 7, y) : y;
}

Tensor dynamicQuantizeMatmul(Node &node) {
  return plusOptional(node, dynamicProduct(node.input(0), node.input(1), node.input(2), node.optionalInput(3)), 4);
}

/// ONNX Runtime fuses this from a Mul by two scales in either order, so both broadcast against the result, and a vector
/// is for its columns. It gives a vector of zero points for the left operand no meaning.
Tensor matmulIntegerToFloat(Node &node) {
  std::optional<Tensor> zero = node.optionalInput(4);
  if (zero && zero->rank() == 1)
    zero = zero->conform(Dim(1), "a_zero_point");
  Tensor sums =
      centredProduct(node.input(0).expectIntegers(), zero, node.input(1).expectIntegers(), node.optionalInput(5));
  Tensor scale = node.input(2).count() == 1 ? node.input(2).scalar() : node.input(2);
  return plusOptional(node, scaledSums(sums, scale * node.input(3)), 6);
}

const Family kFamily{
    {"com.microsoft.DynamicQuantizeMatMul", dynamicQuantizeMatmul},
    {"com.microsoft.MatMulIntegerToFloat", matmulIntegerToFloat},
    {"com.microsoft.NhwcMaxPool", channelLastMaxPool},
    {"com.microsoft.QGemm", quantizedGemm},
    {"com.microsoft.QLinearAdd", [](Node &node) { return codesBy(node, 6, valuesAt(node, 0) + valuesAt(node, 3)); }},
    {"com.microsoft.QLinearAveragePool", quantizedAveragePool},
    {"com.microsoft.QLinearConcat", quantizedConcat},
    {"com.microsoft.QLinearGlobalAveragePool", globalAveragePool},
    {"com.microsoft.QLinearLeakyRelu",
     [](Node &node) { return codesBy(node, 3, leaky(valuesAt(node, 0), node.real("alpha", 0.01F))); }},
    {"com.microsoft.QLinearMul", [](Node &node) { return codesBy(node, 6, valuesAt(node, 0) * valuesAt(node, 3)); }},
    {"com.microsoft.QLinearReduceMean", quantizedMean},
    {"com.microsoft.QLinearSigmoid", [](Node &node) { return codesBy(node, 3, sigmoid(valuesAt(node, 0))); }},
    {"com.microsoft.QLinearSoftmax", quantizedSoftmax},
    {"com.microsoft.QLinearWhere",
     [](Node &node) { return codesBy(node, 7, where(node.input(0), valuesAt(node, 1), valuesAt(node, 4))); }},
};

} // namespace
} // namespace pliant::importer
