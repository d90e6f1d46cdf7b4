// Integers and small floats that stand for `(value - zero point) * scale`, and products of them.
#include "compiler/import/ops/Codes.h"
#include "compiler/import/ops/Window.h"

namespace pliant::importer {
namespace {

/// A scale or zero point of QuantizeLinear or DequantizeLinear, in a shape that broadcasts to that of `x`.
Tensor spreadOver(Node &node, Tensor x, Tensor parameter) {
  int64_t axis = node.integer("axis", 1), block = node.integer("block_size", 0);
  if (block < 0)
    refuse("its attribute 'block_size' is ", block);
  if (parameter.count() == 1 || parameter.rank() == 0)
    return parameter.scalar();
  if (block == 0)
    return parameter.along(axis, x.rank()).expand(x.shape());
  block = std::min(block, kLongestWindow);
  Shape blocks = x.shapeWith(axis, ceilDiv(x.size(axis), block));
  return repeatedAlong(parameter.conform(blocks, "a scale or zero point"), normalizeAxis(axis, x.rank()), block,
                       x.size(axis));
}

Tensor quantizeLinear(Node &node) {
  Tensor x = node.input(0), scale = node.input(1);
  std::optional<Tensor> zero = node.optionalInput(2);
  DataType type = node.dataType("output_dtype", zero ? zero->dataType() : DataType::UInt8);
  if (zero && zero->dataType() != type)
    refuse("its zero point is ", nameOf(zero->dataType()), ", but its 'output_dtype' is ", nameOf(type));
  bool isHalf = scale.dataType() == DataType::Float16 || scale.dataType() == DataType::BFloat16;
  DataType precision = node.dataType("precision", isHalf ? scale.dataType() : DataType::Float32);
  Tensor quotient =
      convert(convert(x, precision).expectFloats() / spreadOver(node, x, convert(scale, precision)), precision);
  return quantize(quotient, zero ? std::optional(spreadOver(node, x, *zero)) : std::nullopt, type,
                  {node.flag("saturate", true), node.opset() < 24});
}

Tensor dequantizeLinear(Node &node) {
  Tensor x = node.input(0), scale = node.floatInput(1);
  std::optional<Tensor> zero = node.optionalInput(2);
  Tensor steps = centred(x, zero ? std::optional(spreadOver(node, x, *zero)) : std::nullopt);
  return convert(steps.cast(scale.element()) * spreadOver(node, x, scale),
                 node.dataType("output_dtype", scale.dataType()));
}

/// A vector holds a value for each index along `axis`.
Tensor forChannels(Tensor parameter, int64_t axis, Tensor x) {
  return parameter.count() == 1 ? parameter.scalar() : parameter.along(axis, x.rank());
}

Tensor centredConvolution(Node &node, Tensor x, std::optional<Tensor> xZero, Tensor filter,
                          std::optional<Tensor> filterZero, std::optional<Tensor> bias = std::nullopt) {
  x = centred(x.expectIntegers(), xZero ? std::optional(xZero->scalar()) : std::nullopt);
  filter = centred(filter, filterZero ? std::optional(forChannels(*filterZero, 0, filter)) : std::nullopt);
  return convolve(node, x, filter, bias);
}

/// The last step of the QLinear operators, whose inputs 6 and 7 are the result's scale and zero point.
Tensor requantize(Node &node, Tensor sums, Tensor scale) {
  Tensor factor = scale.expectFloats() / node.input(6).scalar(), zero = node.input(7);
  return quantize(sums.cast(factor.element()) * factor.expand(sums.shape()), zero.scalar(), zero.dataType());
}

Tensor quantizedMatmul(Node &node) {
  Tensor sums = centredProduct(node.input(0), node.input(2), node.input(3), node.input(5)), columns = node.input(4);
  return requantize(node, sums, forRows(node.input(1)) * (columns.count() == 1 ? columns.scalar() : columns));
}

/// The input and the result have their channels along axis `channels`.
Tensor quantizedConvolution(Node &node, int64_t channels) {
  Tensor x = node.input(0).expectRankAtLeast(3).moveAxis(channels, 1);
  Tensor sums = centredConvolution(node, x, node.input(2), node.input(3), node.input(5), node.optionalInput(8));
  return requantize(node, sums, node.input(1).scalar() * forChannels(node.input(4), 1, sums)).moveAxis(1, channels);
}

const Family kFamily{
    {"ConvInteger",
     [](Node &node) {
       return centredConvolution(node, node.input(0), node.optionalInput(2), node.input(1), node.optionalInput(3));
     }},
    {"DequantizeLinear", dequantizeLinear},
    {"DynamicQuantizeLinear", [](Node &node) { return Tensors(ArrayRef<Tensor>(quantizeDynamically(node.input(0)))); }},
    {"MatMulInteger",
     [](Node &node) {
       return centredProduct(node.input(0).expectIntegers(), node.optionalInput(2), node.input(1).expectIntegers(),
                             node.optionalInput(3));
     }},
    {"QLinearConv", [](Node &node) { return quantizedConvolution(node, 1); }},
    {"QLinearMatMul", quantizedMatmul},
    {"QuantizeLinear", quantizeLinear},
    {"com.microsoft.DequantizeLinear", dequantizeLinear},
    {"com.microsoft.QLinearConv",
     [](Node &node) { return quantizedConvolution(node, node.flag("channels_last") ? -1 : 1); }},
    {"com.microsoft.QuantizeLinear", quantizeLinear},
};

} // namespace
} // namespace pliant::importer
