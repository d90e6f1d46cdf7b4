// The heuristic for contractions: the register tile that wastes least, and passes that stay in L2.
#include "compiler/ir/Halves.h"
#include "compiler/ir/Pairs.h"
#include "compiler/kernel/ByteDot.h"
#include "compiler/kernel/CodedTile.h"
#include "compiler/kernel/Generators.h"
#include "compiler/kernel/Product.h"
#include "compiler/kernel/TileMoves.h"
#include "compiler/kernel/Weights.h"

namespace pliant::kernel {
namespace {

/// Whether both operands can be widened ahead of the tiles, which then only multiply and add.
bool widensBytes(const Product &p, const Target &target) {
  return p.isBytes && isConstantParameter(p.weights) && multipliesPairs(target, lanesOf(elementOf(p.left), target));
}

/// The target, less the registers that a tile of this product cannot give to its sums and panels.
Target withRoomFor(const Product &p, Target target, bool isCoded) {
  constexpr int64_t kToWiden = 5, kForProducts = 3;
  if ((p.isBytes || CodedTile::roundsRows(p)) && !target.has("avx512vnni"))
    target.vectorRegisters -= isCoded ? 2 : widensBytes(p, target) ? kForProducts : kToWiden;
  // Each sum has a second one for its block, or each panel its scale and zero point.
  if (isCoded)
    target.vectorRegisters /= 2;
  return target;
}

/// Whether there are at least this many rows if there are any, as with images of fixed size in a batch. A variant for
/// fewer would be compiled for nothing.
bool hasRows(const Product &p, int64_t count) {
  return provablyLessEqual(count, p.rows) || (p.rows.terms().size() == 1 && p.rows.terms()[0].coefficient >= count);
}

/// An even number of whole blocks is best for threads to divide.
int64_t vectorsForOneRow(int64_t allVectors, int64_t most) {
  for (int64_t vectors = most; vectors >= 6; --vectors)
    if (allVectors % (2 * vectors) == 0)
      return vectors;
  return std::min<int64_t>(allVectors, 8);
}

/// Variants that expand coded weights in registers. If the last has a guard, more rows pay for expanding them in
/// scratch.
SmallVector<Variant> configureCoded(const Product &p, const Target &machine) {
  constexpr int64_t kFewRows = 12;
  Target target = withRoomFor(p, machine, true);
  int64_t width = lanesOf(elementOf(p.left), target), allVectors = ceilDiv(p.columns, width).range().most;
  SmallVector<Variant> variants;
  auto add = [&](int64_t rows, int64_t vectors, int64_t mostRows) {
    // A thread's rounded rows get a quarter of L2.
    int64_t blockRows = std::clamp<int64_t>(target.l2Bytes / 4 / p.depth.range().most, 24, 128) / rows * rows;
    if (provablyLessEqual(mostRows + 1, p.rows) || (!variants.empty() && variants.back().guard == 0))
      return;
    variants.push_back({{{.registerTile = {rows, std::clamp<int64_t>(allVectors, 1, vectors)},
                          .cacheTile = {blockRows, Coding::kMostBlock},
                          .prefetch = Prefetch::Right},
                         {Generator::Contraction, width}},
                        mostRows == kAnySize.most || provablyLessEqual(p.rows, mostRows) ? 0 : mostRows - p.rows});
  };
  add(1, width == kPanel && allVectors % 8 != 0 && allVectors % 6 == 0 ? 3 : 4, 1);
  add(rowsFor(2, target), 2, CodedTile::roundsRows(p) ? kAnySize.most : kFewRows);
  return variants;
}

} // namespace

SmallVector<Variant> configureContraction(mlir::func::FuncOp function, const Target &machine) {
  Product p(findProduct(function));
  SmallVector<Variant> variants;
  if (CodedTile::suits(p, {}))
    variants = configureCoded(p, machine);
  if (!variants.empty() && variants.back().guard == 0)
    return variants;
  Target target = withRoomFor(p, machine, false);
  int64_t width = lanesOf(elementOf(p.left), target);
  bool rounds = p.half && roundsRows(p.op, target);
  bool splits = widensBytes(p, target);
  int64_t bytes = typeOf(p.left).getElementBytes() * (rounds ? 1 : p.group) * (splits ? 2 : 1),
          members = p.half ? p.group : 1;
  bool constant = canPackAhead(function);
  int64_t allVectors = std::max<int64_t>(ceilDiv(p.columns, width).constant().value_or(1), 1);

  auto weightsFit = [&](int64_t room) { return constant && provablyLessEqual(typeOf(p.weights).getBytes(), room); };
  // After a short sum, a trip through scratch is a large part of the work.
  constexpr int64_t kShortSum = 128;
  Epilogue epilogue =
      constant && provablyLessEqual(p.steps() * members, kShortSum) ? Epilogue::Direct : Epilogue::Staged;

  auto variant = [&](int64_t rows, int64_t vectors, Dim guard) {
    // This pass's panels and the next one's share half of L2.
    int64_t depth = target.l2Bytes / 4 / (vectors * width * bytes);
    // A task's rows get a quarter, if that leaves enough of them to pay for fetching the panels.
    int64_t rowBytes = std::clamp<int64_t>(p.depth.range().most, 1, depth) * bytes;
    int64_t blockRows = std::clamp<int64_t>(target.l2Bytes / 4 / rowBytes, 256, 512);
    // Where the weights can stay in L2, short blocks make threads divide the rows, and so read what they wrote before.
    if (weightsFit(target.l2Bytes))
      blockRows = weightsFit(target.l2Bytes / 2) ? 24 : 96;
    // Converted rows are kept whole, in up to half of L2.
    if (constexpr int64_t kLeastRows = 64; rounds || splits)
      blockRows = std::min(blockRows, std::max(target.l2Bytes / 2 / (p.steps().range().most * bytes), kLeastRows));
    blockRows = std::max(blockRows / rows, int64_t{1}) * rows;
    bool streams = constant && !weightsFit(target.l2Bytes / 8);
    // With few columns each row is used only briefly, and the CPU's own prefetcher loses track of rows so short.
    bool leftStreams = constant && product(p.taps) == 1 && allVectors <= 2 * vectors;
    // Bytes are multiplied so fast that the wait for a thread's first pass shows at any number of rows.
    constexpr int64_t kPassOfWords = 192;
    if (p.isBytes && !weightsFit(target.l2Bytes / 2))
      depth = std::min(depth, kPassOfWords);
    return Variant{
        {{.registerTile = {rows, vectors},
          .cacheTile = {blockRows, depth},
          .packing = constant ? Packing::Constant : Packing::Scratch,
          .prefetch = rows == 1     ? Prefetch::None
                      : streams     ? Prefetch::Right
                      : leftStreams ? Prefetch::Left
                                    : Prefetch::None,
          .unroll =
              (p.isBytes && target.hasByteDot()) || (p.half && p.half.isF16() && target.vectorRegisters > 16) ? 2 : 1,
          .epilogue = epilogue,
          .widening = (!p.half && !splits) || rows == 1 ? Widening::Registers
                      : rounds                          ? Widening::None
                                                        : Widening::Scratch},
         {Generator::Contraction, width}},
        guard};
  };

  int64_t best = chooseTile(p.columns, width, target).vectors;
  // One row is bound by memory, and reads it faster from more panels at once.
  constexpr int64_t kLookahead = 8;
  bool isLarge = !weightsFit(target.l2Bytes / 2);
  if (int64_t wide = vectorsForOneRow(allVectors, isLarge && width == kPanel && !p.isBytes ? 12 : 8);
      wide > best && isa<graph::MatmulOp>(p.op) && constant && !hasRows(p, 2)) {
    variants.push_back(variant(1, wide, provablyLessEqual(p.rows, 1) ? 0 : 1 - p.rows));
    variants.back().info.lowering.lookahead = isLarge ? kLookahead : 0;
  }
  // With few rows the weights come from memory about as fast as they are used. Nothing fetches a thread's first pass
  // ahead, so passes are short, and a taller tile reads each of them from L2 less often.
  constexpr int64_t kFewRows = 64, kShortPass = 384;
  if (constant && !weightsFit(target.l2Bytes / (p.isBytes ? 4 : 2)) && !hasRows(p, kFewRows + 1) &&
      (variants.empty() || variants.back().guard != 0)) {
    int64_t vectors = width == kPanel && allVectors % 3 == 0 ? 3 : best;
    Dim guard = provablyLessEqual(p.rows, kFewRows) ? 0 : kFewRows - p.rows;
    LoweringConfig &few = variants.emplace_back(variant(rowsFor(vectors, target), vectors, guard)).info.lowering;
    few.cacheTile[1] = std::min(few.cacheTile[1], kShortPass / members);
    // With AVX2's narrow tiles, storing the copies costs more than so few readers save.
    if (p.half && few.widening == Widening::Scratch && target.vectorRegisters <= 16)
      few.widening = Widening::Registers;
    few.lookahead = p.isBytes || p.half ? 0 : kLookahead;
  }
  // Rows of an activation lie pages apart, so packing it again for each block of rows would cost a seventh of the time.
  // The depth bounds each thread's scratch.
  constexpr int64_t kGroupColumns = 256, kMostGroupTiles = 64, kMostKeptDepth = 8192;
  Variant kept = variant(rowsFor(best, target), best, 0);
  LoweringConfig &config = kept.info.lowering;
  kept.guard = min(min(p.rows - config.cacheTile[0] - 1, kMostKeptDepth - p.depth), 0);
  if (!constant && isa<graph::MatmulOp>(p.op) && !isPair(p.op) && !provablyLessEqual(kept.guard, -1)) {
    config.packing = Packing::Kept;
    config.prefetch = Prefetch::Left;
    config.cacheTile.insert(config.cacheTile.begin() + 1, std::min(kGroupColumns / (best * width), kMostGroupTiles));
    variants.push_back(kept);
  }
  if (variants.empty() || variants.back().guard != 0)
    variants.push_back(variant(rowsFor(best, target), best, 0));
  return variants;
}

void offerContraction(Moves &moves, mlir::func::FuncOp function, const Target &target) {
  Product p(findProduct(function));
  const LoweringConfig &config = moves.from.lowering;
  int64_t rows = moves.sizeOf(p.rows), columns = moves.sizeOf(p.columns), steps = moves.sizeOf(p.steps());
  int64_t tileColumns = config.registerTile[1] * moves.from.translation.vectorWidth;
  bool isCoded = CodedTile::suits(p, config);
  offerTiles(moves, rows, columns, withRoomFor(p, target, isCoded));
  moves.scaleCacheTile("rows", 0, config.registerTile[0], {1, 1 << 12}, rows);
  // A pass's panels must stay in L2 while the rows go by.
  int64_t deepest = target.l2Bytes / 2 / (tileColumns * typeOf(p.left).getElementBytes() * p.group);
  if (!isCoded)
    moves.scaleCacheTile("depth", config.cacheTile.size() - 1, kPanel, {2 * kPanel, deepest}, steps);
  moves.vary("prefetch", &LoweringConfig::prefetch, {Prefetch::None, Prefetch::Left});
  if (config.packing != Packing::Scratch)
    moves.vary("prefetch", &LoweringConfig::prefetch, {Prefetch::Right});
  if (rows > config.cacheTile[0] && columns > tileColumns)
    moves.vary("order", &LoweringConfig::order, {Order::Rows, Order::Columns});
  moves.vary("epilogue", &LoweringConfig::epilogue, {Epilogue::Staged, Epilogue::Direct});
  if (!isPair(p.op))
    moves.vary("epilogue", &LoweringConfig::epilogue, {Epilogue::Fetched});
  if (p.half || widensBytes(p, target))
    moves.vary("widening", &LoweringConfig::widening, {Widening::Registers, Widening::Scratch});
  if (p.half && roundsRows(p.op, target))
    moves.vary("widening", &LoweringConfig::widening, {Widening::None});
  if (config.packing == Packing::Kept)
    moves.scaleCacheTile("group", 1, 1, {1, 64}, llvm::divideCeilSigned(columns, tileColumns));
  offerPackings(moves, configureContraction(function, target));
}

} // namespace pliant::kernel
