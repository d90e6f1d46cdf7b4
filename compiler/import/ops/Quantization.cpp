// Integers and small floats that stand for `(value - zero point) * scale`, and products of them.
#include "compiler/import/ops/Window.h"
#include "compiler/ir/Indexing.h"
#include "compiler/ir/Quantized.h"

namespace pliant::importer {
namespace {

/// Each element `block` times along an axis, cut to `length`.
Tensor repeatedAlong(Tensor x, int64_t axis, int64_t block, Dim length) {
  Shape repeated(x.shape());
  repeated.insert(repeated.begin() + axis + 1, block);
  return x.unsqueeze(axis + 1).expand(repeated).reshape(x.shapeWith(axis, x.size(axis) * block)).slice(axis, 0, length);
}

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

/// Rounds a quotient, adds the zero point, and saturates.
Tensor quantize(Tensor quotient, std::optional<Tensor> zero, DataType type,
                const Rounding &rounding = {.saturates = true}) {
  Emitter &emitter = quotient.emitter();
  auto shifted = [&](Tensor x) { return zero ? x + zero->cast(x.element()) : x; };
  if (carrierOf(emitter, type).isFloat())
    return convert(shifted(quotient), type, rounding);
  Range values = valuesOf(emitter, type);
  Tensor whole = shifted(round(quotient));
  // The cast saturates at the ends of the carrier.
  if (isNarrow(type))
    whole = clamp(whole, Dim(values.least), Dim(values.most));
  return whole.cast(carrierOf(emitter, type)).labelled(type);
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
  // Row by row first, so that threads can share the work. The greatest of -x is found while the row is in a cache.
  Tensor rows =
      x.rank() < 2 ? x.reshape({1, 1, x.count()}) : x.reshape({product(x.shape().drop_back()), 1, x.size(-1)});
  Tensor signs = vectorOf(x.emitter(), {-1, 1}).cast(x.element()).unsqueeze(1);
  Tensor ends = maximum((rows * signs).reduce(Combiner::Max, 2).reduce(Combiner::Max, 0), 0).flatten();
  Tensor least = -ends.at(0, 0), most = ends.at(0, 1);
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

/// `count` fields of `bits` bits for each of `rows` rows, which each start at a byte and have room for `room` of them.
Tensor fieldsOf(Tensor bytes, int64_t rows, int64_t room, int64_t count, int64_t bits, StringRef what) {
  if (!bytes.element().isUnsignedInteger(8))
    refuse(what, " must be uint8, not ", bytes.element());
  Dim length = ceilDiv(room * bits, 8);
  return unpackBits(bytes.flatten().conform(rows * length, what).reshape({rows, length}), bits, count);
}

Tensor matmulNBits(Node &node) {
  int64_t depth = node.count("K"), columns = node.count("N"), bits = node.count("bits", 4);
  int64_t block = node.count("block_size"), blocks = llvm::divideCeilSigned(depth, block);
  if (bits != 2 && bits != 4 && bits != 8)
    refuse("its weights have ", bits, " bits, and not 2, 4 or 8");
  if (block < Coding::kLeastBlock || !llvm::isPowerOf2_64(block))
    refuse("its 'block_size' is ", block, ", but must be a power of two from 16 up");
  if (node.integer("weight_prepacked", 0) != 0)
    refuse("its weights are prepacked for another runtime's kernels");
  Tensor x = node.input(0).expectFloats();
  std::optional<Tensor> groups = node.optionalInput(4);
  auto forSteps = [&](Tensor perBlock, StringRef what) {
    perBlock = perBlock.flatten().conform(Dim(columns) * blocks, what).reshape({columns, blocks}).cast(x.element());
    return groups ? perBlock.take(groups->expectIntegers().conform(Dim(depth), "g_idx"), 1)
                  : repeatedAlong(perBlock, 1, block, depth);
  };
  Tensor zero = x.scalarLike(1 << (bits - 1));
  if (std::optional<Tensor> given = node.optionalInput(3))
    zero =
        forSteps(given->element().isFloat() ? *given : fieldsOf(*given, columns, blocks, blocks, bits, "zero_points"),
                 "zero_points");
  Tensor codes = fieldsOf(node.input(1), columns, blocks * block, depth, bits, "B");
  Tensor weights = (codes.cast(x.element()) - zero) * forSteps(node.input(2).expectFloats(), "scales");
  Tensor y = matmul(x, weights.transpose({1, 0}));
  constexpr int64_t kInt8Level = 4;
  if (auto product = underlying(y.value()).getDefiningOp<graph::MatmulOp>();
      node.integer("accuracy_level", 0) == kInt8Level && product && x.element().isF32())
    product.setRounding(std::min(block, Coding::kMostBlock));
  std::optional<Tensor> bias = node.optionalInput(5);
  return bias ? y + bias->conform(Dim(columns), "the bias") : y;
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
    {"com.microsoft.MatMulNBits", matmulNBits},
};
const Family kFamily("Quantization", kOperators);

} // namespace

} // namespace pliant::importer
