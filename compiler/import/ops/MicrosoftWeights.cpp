// ONNX Runtime's operators on weights that are quantised in blocks and packed into bytes.
#include "compiler/import/ops/Bias.h"
#include "compiler/import/ops/Codes.h"
#include "compiler/ir/Indexing.h"
#include "compiler/ir/Quantized.h"

namespace pliant::importer {
namespace {

int64_t codeBits(Node &node) {
  int64_t bits = node.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8)
    refuse("its weights have ", bits, " bits, and not 2, 4 or 8");
  return bits;
}

int64_t blockSize(Node &node, std::optional<int64_t> byDefault = std::nullopt) {
  int64_t block = node.integer("block_size", byDefault);
  if (block < Coding::kLeastBlock || block > INT32_MAX || !llvm::isPowerOf2_64(block))
    refuse("its 'block_size' is ", block, ", but must be a power of two from 16 up");
  return block;
}

/// `count` fields of `bits` bits for each of `rows` rows, which each start at a byte and have room for `room` of them.
Tensor fieldsOf(Tensor bytes, int64_t rows, int64_t room, int64_t count, int64_t bits, StringRef what) {
  if (!bytes.element().isUnsignedInteger(8))
    refuse(what, " must be uint8, not ", bytes.element());
  Dim length = ceilDiv(room * bits, 8);
  return unpackBits(bytes.flatten().conform(rows * length, what).reshape({rows, length}), bits, count);
}

Tensor matmulNBits(Node &node) {
  int64_t depth = node.count("K"), columns = node.count("N"), bits = codeBits(node);
  int64_t block = blockSize(node), blocks = llvm::divideCeilSigned(depth, block);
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

/// `table.take(indices, axis)`. Values of a narrow type are carried in a wider one, so the table is first brought back
/// to its own bits. That happens when compiling, and only the rows that are taken are widened by a run.
Tensor takeNarrow(Tensor table, Tensor indices, int64_t axis) {
  DataType type = table.dataType();
  if (!isNarrow(type))
    return table.take(indices, axis);
  Tensor bits = encode(table);
  if (bitsOf(type) != 4 || axis == table.rank() - 1)
    return decode(bits.take(indices, axis), type);
  Dim length = table.size(-1), pairs = ceilDiv(length, 2);
  bits = bits.withLength(-1, 2 * pairs);
  Tensor bytes = bits.slice(-1, 0, pairs, 2) | bits.slice(-1, 1, pairs, 2) << 4;
  return decode(unpackBits(bytes.take(indices, axis), 4, length), type);
}

Tensor gatherBlockQuantized(Node &node) {
  Tensor data = node.input(0).expectRank(1, kHighestRank), scales = node.input(2);
  scales.expectFloats().expectRank(data.rank(), data.rank());
  int64_t axis = normalizeAxis(node.integer("gather_axis", 0), data.rank()),
          blocked = normalizeAxis(node.integer("quantize_axis", 1), data.rank());
  DataType type = data.dataType();
  bool isPacked = type == DataType::UInt8, isFloat = data.element().isFloat();
  if (!isPacked && (!isNarrow(type) || bitsOf(type) > 8))
    refuse("its data must be uint8, or of a type with at most 8 bits, not ", nameOf(type));
  if (isPacked && (axis == blocked || blocked != data.rank() - 1))
    refuse("its data is uint8, so it must be quantised along its last axis, and gathered along another");
  node.ignore({"bits"});
  int64_t bits = isPacked ? codeBits(node) : 8;
  Dim length = data.size(blocked) * (8 / bits);
  int64_t block = isFloat && node.integer("block_size", 128) == 0 ? std::max<int64_t>(length.range().most, 1)
                                                                  : blockSize(node, 128);
  Shape blocks = data.shapeWith(blocked, ceilDiv(length, block));

  Tensor given = node.input(1).expectIntegers().cast(node.emitter().getI64Type());
  Tensor counted = where(less(given, 0), given + data.size(axis), given), rows = clamp(counted, 0, data.size(axis) - 1);
  Tensor codes = takeNarrow(data, rows, axis);
  if (isPacked)
    codes = unpackBits(codes, bits, length);
  // From a value for each block of the data to one for each element of the result.
  auto spread = [&](Tensor table, bool hasFields) {
    Tensor taken = table.size(axis) == 1 ? table.take(rows * 0, axis)
                                         : takeNarrow(table, axis == blocked ? rows / Dim(block) : rows, axis);
    if (hasFields)
      taken = unpackBits(taken, bits, blocks.back());
    int64_t along = blocked < axis ? blocked : blocked + rows.rank() - 1;
    return (axis == blocked || blocks[blocked] == 1 ? taken : repeatedAlong(taken, along, block, length))
        .cast(scales.element());
  };
  auto conformed = [](Tensor table, ArrayRef<Dim> shape, StringRef what) {
    return table.conform(shape, what).labelled(table.dataType());
  };

  Tensor values = codes.cast(scales.element());
  if (std::optional<Tensor> zeros = node.optionalInput(3)) {
    if (isFloat)
      refuse("its data is ", nameOf(type), ", which has no zero points");
    if (zeros->dataType() != type)
      refuse("its zero points are ", nameOf(zeros->dataType()), ", but its data is ", nameOf(type));
    Shape stored = data.shapeWith(blocked, ceilDiv(blocks[blocked] * bits, 8));
    values = values - spread(conformed(*zeros, stored, "zero_points"), isPacked);
  } else if (isPacked) {
    values = values - (1 << (bits - 1));
  }
  // Floats may share their scales along the other axes.
  Shape shared = blocks;
  for (int64_t other : llvm::seq(data.rank()))
    if (isFloat && other != blocked && scales.size(other) == 1)
      shared[other] = 1;
  values = values * spread(conformed(scales, shared, "scales"), false);
  Tensor exists = equal(counted, rows).unsqueeze(axisRange(rows.rank(), values.rank() - axis));
  return where(exists, values, 0).labelled(scales.dataType());
}

constexpr Operator kOperators[] = {
    {"com.microsoft.GatherBlockQuantized", gatherBlockQuantized},
    {"com.microsoft.MatMulNBits", matmulNBits},
};
const Family kFamily("MicrosoftWeights", kOperators);

} // namespace
} // namespace pliant::importer
