// What ONNX Runtime's quantisers and optimisers write beside the standard operators.
#include "compiler/import/ops/Bias.h"
#include "compiler/import/ops/Codes.h"
#include "compiler/ir/Indexing.h"
#include "compiler/ir/Quantized.h"

namespace pliant::importer {
namespace {

std::optional<Tensor> optionalScalar(Node &node, size_t position) {
  std::optional<Tensor> input = node.optionalInput(position);
  return input ? std::optional(input->scalar()) : std::nullopt;
}

/// Of an input that its scale and zero point follow.
Tensor valuesAt(Node &node, size_t position) {
  Tensor scale = node.input(position + 1).expectFloats().scalar();
  return centred(node.input(position).expectIntegers(), optionalScalar(node, position + 2)).cast(scale.element()) *
         scale;
}

/// By the scale at `position` and the zero point after it. Without that, the codes have the first input's type.
Tensor codesBy(Node &node, size_t position, Tensor values) {
  std::optional<Tensor> zero = optionalScalar(node, position + 1);
  return quantize(values / node.input(position).scalar(), zero, zero.value_or(node.input(0)).dataType());
}

Tensor globalAveragePool(Node &node) {
  Tensor x = valuesAt(node, 0).expectRank(3, kHighestRank);
  return codesBy(node, 3, x.mean(node.flag("channels_last") ? axisRange(1, x.rank() - 1) : axisRange(2, x.rank())));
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

Tensor scaledSums(Tensor sums, Tensor scale) {
  return sums.cast(scale.expectFloats().element()) * scale.expand(sums.shape());
}

Tensor quantizedGemm(Node &node) {
  auto operand = [&](size_t position, StringRef flag) {
    Tensor x = node.input(position).expectIntegers().expectRank(2, 2);
    return node.flag(flag) ? x.transpose({1, 0}) : x;
  };
  Tensor sums = centredProduct(operand(0, "transA"), node.input(2).scalar(), operand(3, "transB"), node.input(5));
  if (std::optional<Tensor> bias = node.optionalInput(6))
    sums = sums + bias->expand(sums.shape());
  Tensor scale = scaled(node.input(1).expectFloats().scalar() * node.input(4), node.real("alpha", 1));
  Tensor y = scaledSums(sums, scale);
  return node.optionalInput(7) ? codesBy(node, 7, y) : y;
}

Tensor dynamicQuantizeMatmul(Node &node) {
  auto [codes, scale, zero] = quantizeDynamically(node.input(0));
  Tensor sums = centredProduct(codes, zero, node.input(1).expectIntegers(), node.optionalInput(3));
  return plusOptional(node, scaledSums(sums, scale * node.input(2)), 4);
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
  return plusOptional(node, y, 5);
}

constexpr Operator kOperators[] = {
    {"com.microsoft.DynamicQuantizeMatMul", dynamicQuantizeMatmul},
    {"com.microsoft.MatMulIntegerToFloat", matmulIntegerToFloat},
    {"com.microsoft.MatMulNBits", matmulNBits},
    {"com.microsoft.QGemm", quantizedGemm},
    {"com.microsoft.QLinearAdd", [](Node &node) { return codesBy(node, 6, valuesAt(node, 0) + valuesAt(node, 3)); }},
    {"com.microsoft.QLinearConcat", quantizedConcat},
    {"com.microsoft.QLinearGlobalAveragePool", globalAveragePool},
    {"com.microsoft.QLinearLeakyRelu",
     [](Node &node) { return codesBy(node, 3, leaky(valuesAt(node, 0), node.real("alpha", 0.01F))); }},
    {"com.microsoft.QLinearMul", [](Node &node) { return codesBy(node, 6, valuesAt(node, 0) * valuesAt(node, 3)); }},
    {"com.microsoft.QLinearSigmoid", [](Node &node) { return codesBy(node, 3, sigmoid(valuesAt(node, 0))); }},
    {"com.microsoft.QLinearSoftmax", quantizedSoftmax},
    {"com.microsoft.QLinearWhere",
     [](Node &node) { return codesBy(node, 7, where(node.input(0), valuesAt(node, 1), valuesAt(node, 4))); }},
};
const Family kFamily("MicrosoftQuantization", kOperators);

} // namespace
} // namespace pliant::importer
