// ONNX Runtime's operators on weights that are quantised in blocks and packed into bytes.
#include "compiler/import/Storage.h"
#include "compiler/import/ops/Codes.h"
#include "compiler/ir/Encoding.h"

#include <numeric>

namespace pliant::importer {
namespace {

int64_t codeBits(Node &node) {
  int64_t bits = node.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8)
    refuse("its weights have ", bits, " bits, and not 2, 4 or 8");
  return bits;
}

/// `count` fields for each of `rows` rows, which each start at a byte and have room for `room` of them.
Tensor rowsOfFields(Tensor bytes, int64_t rows, int64_t room, int64_t count, int64_t bits, StringRef what) {
  Dim length = ceilDiv(room * bits, 8);
  return fieldsOf(bytes.flatten().conform(rows * length, what).reshape({rows, length}), bits, count, what);
}

Tensor matmulNBits(Node &node) {
  int64_t depth = node.count("K"), columns = node.count("N"), bits = codeBits(node);
  int64_t block = blockSize(node), blocks = llvm::divideCeilSigned(depth, block);
  if (node.integer("weight_prepacked", 0) != 0)
    refuse("its weights are prepacked for another runtime's kernels");
  Tensor x = node.floatInput(0);
  std::optional<Tensor> groups = node.optionalInput(4);
  auto forSteps = [&](Tensor perBlock, StringRef what) {
    perBlock = perBlock.flatten().conform(Dim(columns) * blocks, what).reshape({columns, blocks}).cast(x.element());
    return groups ? perBlock.take(groups->expectIntegers().conform(Dim(depth), "g_idx"), 1)
                  : repeatedAlong(perBlock, 1, block, depth);
  };
  Tensor zero = x.scalarLike(1 << (bits - 1));
  if (std::optional<Tensor> given = node.optionalInput(3))
    zero = forSteps(given->element().isFloat() ? *given
                                               : rowsOfFields(*given, columns, blocks, blocks, bits, "zero_points"),
                    "zero_points");
  Tensor codes = rowsOfFields(node.input(1), columns, blocks * block, depth, bits, "B");
  Tensor weights = (codes.cast(x.element()) - zero) * forSteps(node.floatInput(2), "scales");
  Tensor y = matmul(x, weights.transpose({1, 0}));
  if (asksForInt8(node))
    allowRounding(y, block);
  return plusOptional(node, y, 5);
}

/// What the codes of bitsandbytes stand for: floats of four bits, and quantiles of the normal distribution.
constexpr std::array<float, 16> kFp4Levels = {0,    1.0F / 192,  2.0F / 3,  1,  1.0F / 3,  0.5,  1.0F / 6,  0.25,
                                              -0.0, -1.0F / 192, -2.0F / 3, -1, -1.0F / 3, -0.5, -1.0F / 6, -0.25};
constexpr std::array<float, 16> kNf4Levels = {
    -1,         -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
    0.0795803F, 0.1609302F,  0.2461123F,   0.33791524F, 0.44070983F,  0.562617F,    0.72295684F,   1};

/// Its blocks run on from each row of the [N, K] weights into the next, and a byte has its first code in its upper
/// half.
Tensor matmulBnb4(Node &node) {
  Emitter &emitter = node.emitter();
  node.ignore({"training_mode"});
  int64_t depth = node.count("K"), columns = node.count("N"), block = blockSize(node),
          kind = node.integer("quant_type");
  if (kind != 0 && kind != 1)
    refuse("its 'quant_type' is ", kind, ", but must be 0 for FP4 or 1 for NF4");
  Tensor x = node.floatInput(0), bytes = node.input(1);
  if (!bytes.element().isUnsignedInteger(8))
    refuse("B must be uint8, not ", bytes.element());
  Dim count = Dim(depth) * columns;
  bytes = bytes.flatten().conform(ceilDiv(count, 2), "B");
  Tensor codes = lowestBits(bytes.unsqueeze(1) >> (4 - 4 * arange(emitter, 2, bytes.element())), 4);
  Tensor scales = node.input(2).expectElementOf(x).flatten().conform(ceilDiv(count, block), "absmax");
  // Kernels want blocks that end with each row, so those that do not are cut into smaller ones.
  if (int64_t part = std::gcd(depth, block); part >= Coding::kLeastBlock && block <= Coding::kMostBlock * part) {
    scales = concat(Tensors(block / part, scales.unsqueeze(1)), 1).flatten();
    block = part;
  }
  Tensor levels = tableOf(emitter, kind == 0 ? kFp4Levels : kNf4Levels);
  Tensor weights =
      (levels.cast(x.element()).take(codes.flatten().slice(0, 0, count), 0) * repeatedAlong(scales, 0, block, count))
          .reshape({columns, depth});
  return matmul(x, node.flag("transB", true) ? weights.transpose({1, 0}) : weights);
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
  return decode(unpackBits(packNibbles(bits).take(indices, axis), 4, table.size(-1)), type);
}

Tensor gatherBlockQuantized(Node &node) {
  Tensor data = node.input(0).expectRankAtLeast(1), scales = node.input(2);
  scales.expectFloats().expectRank(data.rank());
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

  Tensor given = node.input(1).expectIntegers().toInt64();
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

const Family kFamily{
    {"com.microsoft.GatherBlockQuantized", gatherBlockQuantized},
    {"com.microsoft.MatMulBnb4", matmulBnb4},
    {"com.microsoft.MatMulNBits", matmulNBits},
};

} // namespace
} // namespace pliant::importer
