// Integers and small floats that stand for `(value - zero point) * scale`, and products of them.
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
  Shape blocks = x.shapeWith(axis, ceilDiv(x.size(axis), block)), repeated = blocks;
  axis = normalizeAxis(axis, x.rank());
  repeated.insert(repeated.begin() + axis + 1, block);
  return parameter.conform(blocks, "a scale or zero point")
      .unsqueeze(axis + 1)
      .expand(repeated)
      .reshape(x.shapeWith(axis, blocks[axis] * block))
      .slice(axis, 0, x.size(axis));
}

/// Rounds a quotient, adds the zero point, and saturates.
Tensor quantize(Tensor quotient, std::optional<Tensor> zero, DataType type,
                const Rounding &rounding = {.saturates = true}) {
  Emitter &emitter = quotient.emitter();
  auto shifted = [&](Tensor x) { return zero ? x + zero->cast(x.element()) : x; };
  if (carrierOf(emitter, type).isFloat())
    return convert(shifted(quotient), type, rounding);
  Range values = valuesOf(emitter, type);
  return clamp(shifted(round(quotient)), Dim(values.least), Dim(values.most))
      .cast(carrierOf(emitter, type))
      .labelled(type);
}

/// Exactly: in int32, or in float32 if the elements are floats.
Tensor centred(Tensor x, std::optional<Tensor> zero) {
  Type type = x.expectNumbers().element().isFloat() ? x.element() : x.emitter().getI32Type();
  return zero ? x.cast(type) - zero->expectElementOf(x).cast(type).expand(x.shape()) : x.cast(type);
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
  Tensor x = node.input(0), scale = node.input(1).expectFloats();
  std::optional<Tensor> zero = node.optionalInput(2);
  Tensor steps = centred(x, zero ? std::optional(spreadOver(node, x, *zero)) : std::nullopt);
  return convert(steps.cast(scale.element()) * spreadOver(node, x, scale),
                 node.dataType("output_dtype", scale.dataType()));
}

Outputs dynamicQuantizeLinear(Node &node) {
  Tensor x = node.input(0).expectFloats();
  Tensor least = minimum(x.flatten().reduce(Combiner::Min, 0).scalar(), 0),
         most = maximum(x.flatten().reduce(Combiner::Max, 0).scalar(), 0);
  Tensor scale = where(equal(least, most), 1, (most - least) / 255);
  Tensor zero = quantize(-least / scale, std::nullopt, DataType::UInt8);
  return {quantize(x / scale, zero, DataType::UInt8), scale, zero};
}

/// A vector holds a value for each row of a left operand.
Tensor forRows(Tensor parameter) {
  return parameter.count() == 1 ? parameter.scalar() : parameter.rank() == 1 ? parameter.unsqueeze(1) : parameter;
}

/// A vector holds a value for each index along `axis`.
Tensor forChannels(Tensor parameter, int64_t axis, Tensor x) {
  return parameter.count() == 1 ? parameter.scalar() : parameter.along(axis, x.rank());
}

Tensor centredProduct(Tensor a, std::optional<Tensor> aZero, Tensor b, std::optional<Tensor> bZero) {
  a = centred(a, aZero ? std::optional(forRows(*aZero)) : std::nullopt);
  b = centred(b, bZero);
  Type type = a.element().isFloat() ? a.element() : b.element();
  return matmul(a.cast(type), b.cast(type));
}

Tensor centredConvolution(Node &node, Tensor x, std::optional<Tensor> xZero, Tensor filter,
                          std::optional<Tensor> filterZero, std::optional<Tensor> bias) {
  return convolve(node, centred(x.expectIntegers(), xZero ? std::optional(xZero->scalar()) : std::nullopt),
                  centred(filter, filterZero ? std::optional(forChannels(*filterZero, 0, filter)) : std::nullopt),
                  bias);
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

Tensor quantizedConvolution(Node &node) {
  Tensor sums =
      centredConvolution(node, node.input(0), node.input(2), node.input(3), node.input(5), node.optionalInput(8));
  return requantize(node, sums, node.input(1).scalar() * forChannels(node.input(4), 1, sums));
}

constexpr Operator kOperators[] = {
    {"ConvInteger",
     [](Node &node) {
       return centredConvolution(node, node.input(0), node.optionalInput(2), node.input(1), node.optionalInput(3),
                                 std::nullopt);
     }},
    {"DequantizeLinear", dequantizeLinear},
    {"DynamicQuantizeLinear", dynamicQuantizeLinear},
    {"MatMulInteger",
     [](Node &node) {
       return centredProduct(node.input(0).expectIntegers(), node.optionalInput(2), node.input(1).expectIntegers(),
                             node.optionalInput(3));
     }},
    {"QLinearConv", quantizedConvolution},
    {"QLinearMatMul", quantizedMatmul},
    {"QuantizeLinear", quantizeLinear},
};
const Family kFamily("Quantization", kOperators);

} // namespace

} // namespace pliant::importer
