#include "compiler/plan/CodedWeights.h"

#include "compiler/analysis/Columns.h"
#include "compiler/ir/Encoding.h"
#include "compiler/ir/Plan.h"
#include "compiler/ir/Source.h"
#include "compiler/ir/Symbols.h"
#include "compiler/plan/Dequantized.h"
#include "compiler/rewrite/Cleanup.h"

namespace pliant {
namespace {

using graph::Function;

constexpr int64_t kColumns = Coding::kColumns;

/// The scales and zero points of blocks of rows.
struct Blocks {
  int64_t size, count;
  Value scales, zeros;
};

/// The largest blocks within which neither changes.
std::optional<Blocks> findBlocks(GraphBuilder &b, graph::MatmulOp matmul, Value matrix, const Dequantized &weights) {
  int64_t depth = *shapeOf(matrix)[0].constant();
  Dim columns = shapeOf(matrix)[1], column = Dim::index("column", columns);
  for (int64_t size = Coding::kMostBlock; size >= Coding::kLeastBlock; size /= 2) {
    int64_t count = llvm::divideCeilSigned(depth, size);
    Dim block = Dim::index("block", count), row = block * size + Dim::index("row", std::min(size, depth));
    auto tableOf = [&](Value parameter) {
      return weights.table(b, parameter, {row, column}, {block, count}, {column, columns});
    };
    Blocks found{size, count, tableOf(weights.scale),
                 weights.zero ? tableOf(weights.zero) : b.full(b.getF32Type(), {1, 1}, 0)};
    if (!found.scales || !found.zeros)
      continue;
    // Where the source leaves the choice open, it is a size that needs the least padding.
    bool isFree = shapeOf(found.scales)[0] == 1 && shapeOf(found.zeros)[0] == 1;
    if (matmul.getLhsAs() ? matmul.getLhsAs()->getBlock() == size
                          : !isFree || count * size - depth < Coding::kLeastBlock)
      return found;
  }
  return std::nullopt;
}

Value packCodes(GraphBuilder &b, Value codes, int64_t rows, Dim panels, bool inHalves) {
  Dim lines = rows / kBytesInWord / (inHalves ? 2 : 1), columns = panels * kColumns;
  codes = padTo(b, codes, {rows, columns});
  if (inHalves) {
    codes = b.reshape(codes, {lines, 2, kBytesInWord * columns});
    Shape half{lines, 1, kBytesInWord * columns};
    Value upper = b.map(Function::Mul, {b.slice(codes, {0, 1, 0}, half), b.full(elementOf(codes), half, 16)});
    codes = b.map(Function::Or, {b.slice(codes, {0, 0, 0}, half), upper});
  }
  return b.transpose(b.reshape(codes, {lines, kBytesInWord, panels, kColumns}), {2, 0, 3, 1});
}

/// Null unless the matrix is made of constant codes.
std::optional<Dequantized> findCodes(Value matrix) {
  if (rankOf(matrix) != 2 || !typeOf(matrix).getStaticShape() || typeOf(matrix).getNumElements() == 0)
    return std::nullopt;
  if (std::optional<Dequantized> found = Dequantized::match(matrix))
    return found->scale && dependsOnConstantsAlone(matrix) ? found : std::nullopt;
  // Levels are gathered, so the matrix as a whole does not count as a constant.
  std::optional<Dequantized> found = Dequantized::matchLevels(matrix);
  for (Value view = matrix; found && isView(view.getDefiningOp()); view = view.getDefiningOp()->getOperand(0))
    if (!symbolsIn(view.getDefiningOp()).empty())
      return std::nullopt;
  return found && dependsOnConstantsAlone(found->codes) && dependsOnConstantsAlone(found->scale) ? found : std::nullopt;
}

bool recode(graph::MatmulOp matmul) {
  auto [operand, firstColumn] = columnsBehind(matmul.getRhs());
  std::optional<Dequantized> weights = findCodes(operand);
  if (!weights)
    return false;
  GraphBuilder b(matmul);
  std::optional<Blocks> blocks = findBlocks(b, matmul, operand, *weights);
  if (!blocks)
    return false;

  // Codes count from 0.
  Range range = weights->range();
  Type byte = b.getIntegerType(8, false), f32 = b.getF32Type();
  Value codes = b.convert(weights->codes, byte), zeros = b.convert(blocks->zeros, f32);
  if (auto shift = static_cast<double>(-range.least); shift != 0) {
    codes = b.map(Function::Add, {codes, b.full(byte, shapeOf(codes), shift)});
    zeros = b.map(Function::Add, {zeros, b.full(f32, shapeOf(zeros), shift)});
  }
  auto [least, most] = extremesOf(zeros).value_or(std::pair(0.0, 1.0));
  bool hasOneZero = least == most && least == std::clamp(std::round(least), 0.0, 255.0);

  int64_t rows = blocks->count * blocks->size;
  Dim columns = shapeOf(operand)[1], panels = ceilDiv(columns, kColumns);
  auto inPanels = [&](Value table) {
    table = padTo(b, b.broadcast(b.convert(table, f32), {blocks->count, columns}), {blocks->count, panels * kColumns});
    return b.transpose(b.reshape(table, {blocks->count, panels, kColumns}), {1, 0, 2});
  };
  bool inHalves = range.most - range.least < 16;
  codes = packCodes(b, weights->viewed(b, codes), rows, panels, inHalves);
  Value scales = inPanels(blocks->scales);
  auto encoding = b.getAttr<graph::EncodingAttr>(b.getIntegerType(inHalves ? 4 : 8, false), blocks->size,
                                                 static_cast<int64_t>(hasOneZero ? least : 0), weights->levels);
  Value all =
      b.make<graph::UnpackOp>(f32, {rows, columns}, codes, scales, hasOneZero ? nullptr : inPanels(zeros), encoding);
  matmul.getRhsMutable().set(b.slice(all, {0, firstColumn}, {rows, shapeOf(matmul)[1]}));
  matmul.getLhsMutable().set(padTo(b, matmul.getLhs(), {rows}));
  return true;
}

} // namespace

void keepWeightsCoded(mlir::ModuleOp module) {
  mlir::func::FuncOp main = mainOf(module);
  module.walk([&](graph::MatmulOp matmul) {
    if (!columnsBehind(matmul.getRhs()).matrix.getDefiningOp<graph::UnpackOp>() &&
        (!main->isAncestor(matmul) || wantedDevice(matmul) != Device::Cpu || !recode(matmul)))
      matmul.removeLhsAsAttr();
  });
  removeRedundantOps(main);
}

} // namespace pliant
