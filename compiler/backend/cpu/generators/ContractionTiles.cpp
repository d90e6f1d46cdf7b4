// The heuristic for contractions: the register tile that wastes least, and passes that stay in L2.
#include "compiler/analysis/Pairs.h"
#include "compiler/backend/cpu/generators/Contraction.h"
#include "compiler/backend/cpu/generators/Generators.h"
#include "compiler/backend/cpu/generators/TileMoves.h"

namespace pliant::cpu {
namespace {

/// The target, less the registers that a tile of this method cannot give to its sums and panels.
Target withRoomFor(const StoredProduct &p, const Method &method, Target target) {
  bool isInPlace = method.packing == Packing::None;
  target.vectorRegisters -= isInPlace ? std::min<int64_t>(method.dot->spareRegisters, 2) : method.dot->spareRegisters;
  // With two multiply-adds on each sum in a trip, LLVM spills unless a register is free.
  if (method.dot->spareRegisters == 0 && method.tile().members() > 1)
    --target.vectorRegisters;
  // Weights that are read in place come in blocks. Each sum has a second one for its block, or each panel its scale.
  // With few registers, it is better that those second sums wait in memory while a block of bytes is multiplied.
  if (constexpr int64_t kFourRowsByTwo = 11; isInPlace)
    target.vectorRegisters = std::max(target.vectorRegisters / 2, multipliesCodes(p) ? kFourRowsByTwo : 0);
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

/// Variants that expand the weights in registers, from where they lie. If `hasRival`, more rows pay for packing them.
Variants configureInPlace(const StoredProduct &p, const Target &target, int64_t width, bool hasRival) {
  constexpr int64_t kFewRows = 12, kLongestBlock = 1024;
  int64_t allVectors = ceilDiv(p.columns, width).range().most;
  Variants variants;
  auto add = [&](int64_t rows, int64_t vectors, int64_t mostRows) {
    // A thread's rounded rows get a quarter of L2.
    int64_t blockRows = std::clamp<int64_t>(target.l2Bytes / 4 / p.depth.range().most, 24, 128) / rows * rows;
    if (provablyLessEqual(mostRows + 1, p.rows) || (!variants.empty() && variants.back().guard == 0))
      return;
    variants.push_back({{{.registerTile = {rows, std::clamp<int64_t>(allVectors, 1, vectors)},
                          .cacheTile = {blockRows, kLongestBlock},
                          .prefetch = Prefetch::Right},
                         {GeneratorId::Contraction, width}},
                        mostRows == kAnySize.most || provablyLessEqual(p.rows, mostRows) ? 0 : mostRows - p.rows});
  };
  add(1, width == kPanel && allVectors % 8 != 0 && allVectors % 6 == 0 ? 3 : 4, 1);
  add(rowsFor(2, target), 2, hasRival ? kFewRows : kAnySize.most);
  return variants;
}

SmallVector<Method> withoutUnits(SmallVector<Method> methods) {
  llvm::erase_if(methods, [](const Method &each) { return each.dot->unit; });
  return methods;
}

/// One variant serves any number of rows, since a matrix unit rounds a sum of floats in a way of its own.
CompilationInfo configureUnit(const StoredProduct &p, const Method &method, const Target &target) {
  constexpr int64_t kMostTiles = 8, kStepBytes = 4;
  int64_t side = method.dot->unit->side, rows = 2 * side, panels = provablyLessEqual(p.columns, side) ? 1 : 2;
  // The staged rows get half of L2, and a pass's panels a quarter.
  int64_t tiles = std::clamp<int64_t>(target.l2Bytes / 2 / (rows * p.steps().range().most * kStepBytes), 1, kMostTiles);
  return {{.registerTile = {rows, panels},
           .cacheTile = {tiles * rows, target.l2Bytes / 4 / (panels * side * kStepBytes)},
           .packing = method.packing,
           .staging = method.staging},
          {GeneratorId::Contraction, side}};
}

/// Other instructions, and other places to convert the operands, unless they take far longer than the best.
void offerMethods(Moves &moves, const StoredProduct &p, const Target &target) {
  SmallVector<Method> methods = withoutUnits(methodsFor(p, target, moves.from.translation.vectorWidth));
  for (const Method &method : methods) {
    // A tuning file must suit any weights of these shapes, so it names no instruction that needs bounded ones.
    if (method.packing != moves.from.lowering.packing || method.time() > 2 * methods.front().time() ||
        (method.dot->needsBoundedWeights() && &method != methods.begin()))
      continue;
    CompilationInfo to = moves.from;
    to.lowering.staging = method.staging;
    to.lowering.dot.clear();
    if (methodFor(p, target, to).dot != method.dot)
      to.lowering.dot = method.dot->name;
    moves.offer(to.lowering.dot.empty() ? "widening " + wordFor(method.staging) : "dot " + to.lowering.dot, to);
  }
}

/// For the best of `methods`, which multiply in vector registers.
Variants configureVectors(const StoredProduct &p, ArrayRef<Method> methods, const Target &machine) {
  int64_t width = lanesOf(p.sum, machine);
  const Method *method = llvm::find_if(methods, [](const Method &each) { return each.packing != Packing::None; });
  Variants variants;
  if (method != methods.begin())
    variants = configureInPlace(p, withRoomFor(p, methods.front(), machine), width, method != methods.end());
  if (!variants.empty() && variants.back().guard == 0)
    return variants;
  Target target = withRoomFor(p, *method, machine);
  // Of one step of one column, as the instruction reads it.
  int64_t bytes = typeOf(p.op->getResult(0)).getElementBytes() * method->tile().members();
  int64_t members = p.sum.isFloat() ? p.group : 1;
  // Weights this dense are multiplied about as fast as they arrive.
  bool isDense = p.compression() > 2, constant = method->packing == Packing::Constant;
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
    if (constexpr int64_t kLeastRows = 64; method->ofRows)
      blockRows = std::min(blockRows, std::max(target.l2Bytes / 2 / (p.steps().range().most * bytes), kLeastRows));
    // Patches meet a few vectors of rows at a time, and their sums should stay in L1.
    if (constexpr int64_t kPatchedRows = 120; constant && p.patches > 0)
      blockRows = kPatchedRows;
    blockRows = std::max(blockRows / rows, int64_t{1}) * rows;
    bool streams = constant && !weightsFit(target.l2Bytes / 8);
    // With few columns each row is used only briefly, and the CPU's own prefetcher loses track of rows so short.
    bool leftStreams = constant && product(p.taps) == 1 && allVectors <= 2 * vectors;
    // With dense weights, the wait for a thread's first pass shows at any number of rows.
    constexpr int64_t kPassOfWords = 192;
    if (isDense && !weightsFit(target.l2Bytes / 2))
      depth = std::min(depth, kPassOfWords);
    return Variant{
        {{.registerTile = {rows, vectors},
          .cacheTile = {blockRows, depth},
          .packing = constant ? Packing::Constant : Packing::Scratch,
          .prefetch = rows == 1     ? Prefetch::None
                      : streams     ? Prefetch::Right
                      : leftStreams ? Prefetch::Left
                                    : Prefetch::None,
          .unroll = std::max(method->dot->unroll,
                             method->ofColumns && target.vectorRegisters > 16 ? method->ofColumns->unroll : 1),
          .epilogue = epilogue,
          .staging = rows == 1 && method->staging == Staging::Weights ? Staging::Neither : method->staging},
         {GeneratorId::Contraction, width}},
        guard};
  };

  int64_t best = chooseTile(p.columns, width, target).vectors;
  // One row is bound by memory, and reads it faster from more panels at once.
  constexpr int64_t kLookahead = 8;
  bool isLarge = !weightsFit(target.l2Bytes / 2);
  if (int64_t wide = vectorsForOneRow(allVectors, isLarge && width == kPanel && !isDense ? 12 : 8);
      wide > best && isa<graph::MatmulOp>(p.op) && constant && !hasRows(p, 2)) {
    variants.push_back(variant(1, wide, provablyLessEqual(p.rows, 1) ? 0 : 1 - p.rows));
    variants.back().info.lowering.lookahead = isLarge ? kLookahead : 0;
  }
  // With few rows the weights come from memory about as fast as they are used. Nothing fetches a thread's first pass
  // ahead, so passes are short, and a taller tile reads each of them from L2 less often.
  constexpr int64_t kFewRows = 64, kShortPass = 384;
  if (constant && !weightsFit(target.l2Bytes / (isDense ? 4 : 2)) && !hasRows(p, kFewRows + 1) &&
      (variants.empty() || variants.back().guard != 0)) {
    int64_t vectors = width == kPanel && allVectors % 3 == 0 ? 3 : best;
    Dim guard = provablyLessEqual(p.rows, kFewRows) ? 0 : kFewRows - p.rows;
    LoweringConfig &few = variants.emplace_back(variant(rowsFor(vectors, target), vectors, guard)).info.lowering;
    few.cacheTile[1] = std::min(few.cacheTile[1], kShortPass / members);
    // With the narrow tiles of 16 registers, storing the copies costs more than so few readers save.
    if (!method->ofRows && target.vectorRegisters <= 16)
      few.staging = Staging::Neither;
    few.lookahead = p.compression() > 1 ? 0 : kLookahead;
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

/// From a matrix unit to vectors or back, which takes another tile too.
void offerUnits(Moves &moves, const StoredProduct &p, const Method &present, const Target &target) {
  SmallVector<Method> methods = methodsFor(p, target, lanesOf(p.sum, target)), vectors = withoutUnits(methods);
  if (!present.dot->unit) {
    if (methods.front().dot->unit)
      moves.offer("dot " + methods.front().dot->name.str(), configureUnit(p, methods.front(), target));
    return;
  }
  CompilationInfo to = configureVectors(p, vectors, target).back().info;
  to.lowering.dot = vectors.front().dot->name;
  moves.offer("dot " + to.lowering.dot, to);
  for (int64_t rows : {present.dot->unit->side, 2 * present.dot->unit->side})
    for (int64_t panels : {1, 2}) {
      to = moves.from;
      to.lowering.registerTile = {rows, panels};
      moves.offer("tile " + std::to_string(rows) + "x" + std::to_string(panels), to);
    }
}

} // namespace

Variants configureContraction(mlir::func::FuncOp function, const Target &target) {
  StoredProduct p(findProduct(function));
  SmallVector<Method> methods = methodsFor(p, target, lanesOf(p.sum, target));
  if (methods.front().dot->unit)
    return {{configureUnit(p, methods.front(), target)}};
  return configureVectors(p, methods, target);
}

void offerContraction(Moves &moves, mlir::func::FuncOp function, const Target &target) {
  StoredProduct p(findProduct(function));
  const LoweringConfig &config = moves.from.lowering;
  int64_t rows = moves.sizeOf(p.rows), columns = moves.sizeOf(p.columns), steps = moves.sizeOf(p.steps());
  int64_t tileColumns = config.registerTile[1] * moves.from.translation.vectorWidth;
  Method present = methodFor(p, target, moves.from);
  if (!present.dot->unit)
    offerTiles(moves, rows, columns, withRoomFor(p, present, target));
  offerUnits(moves, p, present, target);
  moves.scaleCacheTile("rows", 0, config.registerTile[0], {1, 1 << 12}, rows);
  // A pass's panels must stay in L2 while the rows go by.
  int64_t deepest = target.l2Bytes / 2 / (tileColumns * typeOf(p.left).getElementBytes() * p.group);
  if (config.packing != Packing::None)
    moves.scaleCacheTile("depth", config.cacheTile.size() - 1, kPanel, {2 * kPanel, deepest}, steps);
  if (rows > config.cacheTile[0] && columns > tileColumns)
    moves.vary("order", &LoweringConfig::order, {Order::Rows, Order::Columns});
  if (present.dot->unit)
    return;
  moves.vary("prefetch", &LoweringConfig::prefetch, {Prefetch::None, Prefetch::Left});
  if (config.packing != Packing::Scratch)
    moves.vary("prefetch", &LoweringConfig::prefetch, {Prefetch::Right});
  moves.vary("epilogue", &LoweringConfig::epilogue, {Epilogue::Staged, Epilogue::Direct});
  if (!isPair(p.op))
    moves.vary("epilogue", &LoweringConfig::epilogue, {Epilogue::Fetched});
  offerMethods(moves, p, target);
  if (config.packing == Packing::Kept)
    moves.scaleCacheTile("group", 1, 1, {1, 64}, llvm::divideCeilSigned(columns, tileColumns));
  offerPackings(moves, configureContraction(function, target));
}

} // namespace pliant::cpu
