#include "compiler/kernel/Contraction.h"

#include "compiler/ir/Halves.h"
#include "compiler/ir/Pairs.h"
#include "compiler/kernel/ByteDot.h"
#include "compiler/kernel/Generators.h"
#include "compiler/kernel/Panels.h"
#include "compiler/kernel/ShortTile.h"
#include "compiler/kernel/Sums.h"
#include "compiler/kernel/Weights.h"
#include "compiler/support/Error.h"

namespace pliant::kernel {

Contraction::Contraction(Kernel &kernel, Operation *op, Dim runRows, Dim mostTiles)
    : p(op), tileRows(kernel.config.registerTile[0]), tileVectors(kernel.config.registerTile[1]),
      tileColumns(tileVectors * kernel.emit.width), vectors(ceilDiv(p.columns, kernel.emit.width)),
      columnBlocks(ceilDiv(vectors, tileVectors)),
      groupBlocks(kernel.config.packing == Packing::Kept ? kernel.config.cacheTile[1] : 1), kernel(kernel),
      emit(kernel.emit), element(elementOf(op->getResult(0))), runRows(runRows), mostTiles(mostTiles) {
  if (kernel.config.epilogue == Epilogue::Fetched &&
      (op != findAnchor(kernel.function) || isPair(op) || findStencilAfterConv(kernel.function)))
    throw CompileError("illegal compilation_info: epilogue = fetched is for a single product that ends its kernel");
  if (CodedTile::suits(p, kernel.config))
    coded.emplace(kernel, p, mostTiles * tileRows);
  splitSum();
  sums = kernel.allocate(element, (passes == 1 ? 1 : mostTiles) * tileRows * tileColumns);
  if (kernel.config.packing == Packing::Scratch)
    scratchPanels = kernel.allocate(element, roundUp(tileColumns, kPanel) * capacity);
  else if (kernel.config.packing == Packing::Kept)
    scratchPanels =
        kernel.allocate(element, roundUp(min(columnBlocks, groupBlocks) * tileColumns, kPanel) * keptCapacity());
  else if (!coded)
    packed = packedParameter(kernel.function, kernel.info);
  prepareConversions();
  prepareZeros();
}

void Contraction::prepareConversions() {
  Widening widening = kernel.config.widening;
  if (p.half && !packed)
    throw CompileError("illegal compilation_info: weights of 16 bits need packing = constant");
  bool splits = widening == Widening::Scratch && p.isBytes && packed && multipliesPairs(kernel.target, emit.width);
  if (widening != Widening::Registers && !p.half && !splits)
    throw CompileError("illegal compilation_info: widening is for weights of 16 bits, or of 8 with AVX2");
  if (widening == Widening::None && (!p.half.isBF16() || !mayRound(p.op)))
    throw CompileError("illegal compilation_info: widening = none needs --precision bf16");
  prototype.members = p.half || splits ? p.members() : 1;
  if (widening == Widening::Scratch)
    widened.emplace(kernel, p, product(p.batch) * columnBlocks * passes, capacity,
                    ceilDiv(runRows, max(mostTiles, 1) * tileRows));
  if (widening == Widening::None || splits)
    converted.emplace(kernel, p, mostTiles * tileRows);
}

void Contraction::convertRows() {
  pass = 0;
  Dim first = block.firstTile * tileRows;
  // The halves of a pair have the same rows, if they are broadcast.
  Element source = skipViews({p.left, p.leftIndex(block.batch, 0, Index(p.taps.size(), 0), 0)});
  Dim batch = isa<graph::ConvOp>(p.op) ? block.batch[0] : offsetOf(source.index, shapeOf(source.tensor));
  auto fill = [&] {
    converted->fill(rowsInBlock(), [&](Dim row, ArrayRef<Dim> tap) { return leftRun(rowAt(first + row), tap); });
  };
  // A thread keeps them for its next tasks on those rows.
  if (widened)
    widened->prepareOnce(batch * runRows + first, fill);
  else
    kernel.prepareOnce(batch * runRows + first, fill);
}

void Contraction::compute(const Block &next, Sink sink) {
  block = next;
  if (kernel.config.packing == Packing::Kept)
    packGroup();
  if (converted)
    convertRows();
  emit.loop(passes, [&](Dim current) {
    pass = current;
    if (coded)
      coded->enter(block.batch, block.firstTile * tileRows, rowsInBlock(), block.columnBlock * tileVectors);
    else
      findPanels();
    if (widened)
      widened->enter((offsetOf(block.batch, p.batch) * columnBlocks + block.columnBlock) * passes + pass);
    emit.loop(0, block.tiles, mostTiles, [&](Dim number) { tile(number, sink); });
  });
}

Dim Contraction::cycles() const {
  // Two multiply-adds start in a cycle, and fetching the right operand costs as much as a few more rows.
  constexpr int64_t kFetchRows = 8;
  return floorDiv(product(p.batch) * vectors * (p.rows + kFetchRows) * p.steps() *
                      (converted && !widened ? 1 : prototype.members),
                  2);
}

/// A pass is some whole taps or, if one is too long, a piece of one.
void Contraction::splitSum() {
  int64_t most = coded ? p.depth.range().most : kernel.config.cacheTile.back();
  Dim taps = product(p.taps);
  if (p.depth.constant() > 0 && p.depth.constant() <= most) {
    passTaps = min(ceilDiv(taps, ceilDiv(taps, most / *p.depth.constant())), taps);
    passDepth = p.depth;
  } else {
    passTaps = 1;
    passDepth = roundUp(p.depth.constant() > 0 ? ceilDiv(p.depth, ceilDiv(p.depth, most)) : most, kPanel);
  }
  depthPieces = max(ceilDiv(p.depth, passDepth), 1);
  passes = max(ceilDiv(taps, passTaps), 1) * depthPieces;
  capacity = roundUp(passTaps * min(passDepth, p.depth), kPanel);
}

/// One more step keeps the panels in different sets of the cache.
Dim Contraction::keptCapacity() const { return roundUp(p.steps(), kPanel) + 1; }

/// In panels that hold the whole sum.
Buffer Contraction::panelAt(ArrayRef<Dim> batch, Dim vector, Dim step) {
  if (!packed)
    return emit.at(scratchPanels,
                   panelOffset(mod(vector, groupBlocks * tileVectors), emit.width, keptCapacity()) + step * kPanel);
  return emit.at(packedWeights(kernel, p, packed),
                 (p.firstPanel(batch) * p.pitch() + step) * kPanel + panelOffset(vector, emit.width, p.pitch()));
}

void Contraction::packGroup() {
  Dim group = floorDiv(block.columnBlock, groupBlocks), groupVectors = groupBlocks * tileVectors;
  kernel.prepareOnce(offsetOf(block.batch, p.batch) * columnBlocks + group, [&] {
    packBlock(kernel, p, block.batch,
              {0, p.steps(), group * groupVectors, min(vectors - group * groupVectors, groupVectors)}, scratchPanels,
              keptCapacity());
  });
}

/// Vectors past the last one repeat it, and the epilogue leaves them out.
void Contraction::findPanels() {
  Dim first = block.columnBlock * tileVectors, count = min(vectors - first, tileVectors);
  bool perPass = kernel.config.packing == Packing::Scratch;
  if (perPass)
    packBlock(kernel, p, block.batch, {firstStep(pass), tapsInPass() * depthInPass(), first, count}, scratchPanels,
              capacity);
  prototype.columns.clear();
  for (int64_t j = 0; j < tileVectors; ++j) {
    Dim own = min(j, count - 1);
    prototype.columns.push_back(!perPass ? panelAt(block.batch, first + own, firstStep(pass))
                                         : emit.at(scratchPanels, panelOffset(own, emit.width, capacity)));
  }
}

/// A tap in a convolution's padding reads these.
void Contraction::prepareZeros() {
  Index tap = loopIndex(p.taps), index = p.leftIndex(Index(p.batch.size(), 0), Dim::index("row", p.rows), tap, 0);
  padded = isa<graph::ConvOp>(p.op) && llvm::any_of(llvm::seq<size_t>(1, index.size() - 1), [&](size_t axis) {
             return !provablyLessEqual(0, index[axis]) || !provablyLessEqual(index[axis] + 1, shapeOf(p.left)[axis]);
           });
  if (padded)
    zeros = kernel.allocateZeros(element, (converted ? p.depth : passDepth) * prototype.members);
}

/// A run of the left operand: where it starts, and how far apart its elements lie.
Tile::Run Contraction::leftRun(Dim row, ArrayRef<Dim> tap) {
  Dim position = Dim::index("position", p.depth);
  Index index = p.leftIndex(block.batch, row, tap, position);
  Element source = skipViews({p.left, index});
  Dim offset = offsetOf(source.index, shapeOf(source.tensor));
  std::optional<Dim> stride = offset.coefficientOf(position);
  if (!stride || !isa<mlir::BlockArgument>(source.tensor) || (p.isBytes && source.tensor != p.left))
    throw CompileError("a contraction's left operand must be a strided view of a parameter");
  Buffer run = emit.at(kernel.bufferOf(source.tensor), offset - *stride * (position - firstPosition(pass)));
  if (padded) {
    auto spatial = [](ArrayRef<Dim> all) { return all.drop_front().drop_back(); };
    Value inside = emit.isInside(spatial(index), spatial(shapeOf(p.left)));
    run = {emit.select(inside, run.pointer, zeros.pointer), run.element};
  }
  return {p.depth.constant() ? run : emit.unrelated(run), floorDiv(*stride, prototype.members)};
}

Tile::Run Contraction::convertedRun(Dim inRun, Dim tap) {
  return converted->runAt(inRun - block.firstTile * tileRows, firstStep(pass) + tap * p.depth);
}

/// The panels that follow this pass's, which its tiles fetch while they run.
SmallVector<Buffer> Contraction::nextPanels() {
  Dim carry = floorDiv(pass + 1, passes);
  Index batch = block.batch;
  if (isPair(p.op)) {
    batch[0] = mod(block.batch[0] + carry, 2);
    carry = carry * block.batch[0];
  }
  Dim first = mod(block.columnBlock + carry, columnBlocks) * tileVectors;
  SmallVector<Buffer> next;
  for (int64_t j = 0; j < tileVectors; j += kPanel / emit.width)
    next.push_back(panelAt(batch, first + j, firstStep(mod(pass + 1, passes))));
  return next;
}

void Contraction::tile(Dim number, Sink sink) {
  Dim firstRow = (block.firstTile + number) * tileRows;
  Buffer own = emit.at(sums, passes == 1 ? 0 : number * tileRows * tileColumns);
  Dim count = min(runRows - firstRow, tileRows);
  if (!coded && kernel.config.packing != Packing::Scratch && kernel.config.prefetch == Prefetch::Right) {
    prototype.fetchShare(emit, nextPanels(), passTaps * passDepth, number * tileRows, count, rowsInBlock());
    // If this pass has been widened before, so has the next, and its packed form would only crowd L2.
    if (widened)
      prototype.aheadBytes = emit.nameIndex(
          emit.select(widened->wasHeld(), emit.constant(0), emit.evaluate(prototype.aheadBytes)), Range().most);
  }
  // Each of these holds if it is at least 0.
  Dim isLast = pass + 1 - passes, isWhole = min(count - tileRows, p.columns - (block.columnBlock + 1) * tileColumns);
  Dim isDirect = kernel.config.epilogue == Epilogue::Direct ? min(isLast, isWhole) : -1;
  if (kernel.config.epilogue == Epilogue::Fetched)
    emit.when(emit.isNonNegative(isLast), [&] { fetchEpilogue(firstRow, count); });
  auto withRows = [&](int64_t rows) {
    auto from = [&](const Tile &start) { return multiply(start, rows, firstRow, own); };
    Values totals = coded                         ? coded->multiply(number * tileRows, rows)
                    : widened && rows == tileRows ? widened->use(prototype, from)
                                                  : from(prototype);
    auto stage = [&] {
      for (auto [each, total] : llvm::enumerate(totals))
        emit.storeVector(own, static_cast<int64_t>(each) * emit.width, total);
      return Values();
    };
    auto direct = [&] {
      handOverWhole(firstRow, totals, sink);
      return Values();
    };
    if (rows < tileRows || isDirect == -1)
      stage();
    else
      emit.branch(emit.isNonNegative(isDirect), direct, stage);
  };
  // Only a convolution's last few pixels are left over. A matmul's few rows may be all its work, and keep their code.
  if (isa<graph::ConvOp>(p.op) && runRows == p.rows && p.steps() != 0)
    forFullOrShortTile(emit, count, runRows, tileRows, withRows, [&] { multiplyShort(count, firstRow, own); });
  else
    forRowCount(emit, count, runRows, tileRows, withRows);
  emit.when(emit.isNonNegative(isDirect == -1 ? isLast : min(isLast, -1 - isWhole)),
            [&] { handOver(firstRow, count, own, sink); });
}

void Contraction::fetchEpilogue(Dim firstRow, Dim count) {
  emit.loop(0, count, tileRows, [&](Dim row) {
    Dim index = rowAt(firstRow + row);
    for (int64_t offset = 0; offset < tileColumns; offset += kPanel) {
      Dim column = emit.nameIndex(min(block.columnBlock * tileColumns + offset, p.columns - 1), p.columns);
      kernel.prefetchAfter(p.op->getResult(0), p.resultIndex(block.batch, index, column));
    }
  });
}

void Contraction::handOverWhole(Dim firstRow, ValueRange totals, Sink sink) {
  for (int64_t row = 0; row < tileRows; ++row) {
    Dim index = rowAt(firstRow + row);
    for (int64_t j = 0; j < tileVectors; ++j)
      emit.atVector(p.columns, block.columnBlock * tileVectors + j, false, [&](Dim column) {
        sink(p.resultIndex(block.batch, index, column), totals[row * tileVectors + j]);
        return Values();
      });
  }
}

Values Contraction::multiply(const Tile &start, int64_t rows, Dim firstRow, const Buffer &own) {
  Shape rowIndices;
  for (int64_t row = 0; row < rows; ++row)
    rowIndices.push_back(rowAt(firstRow + row));
  // Each pass starts from 0, so that a long sum is made of short ones.
  Values totals(rows * tileVectors, emit.splat(emit.zero(element)));
  totals = emit.loop(0, tapsInPass(), passTaps, totals, [&](Dim tap, ValueRange before) {
    Index taps = tapAt(tap);
    Tile tile = start;
    for (int64_t row = 0; row < rows; ++row)
      tile.rows.push_back(converted ? convertedRun(firstRow + row, tap) : leftRun(rowIndices[row], taps));
    tile.advance(emit, tap * p.depth);
    // Rows that follow each other in memory: two tiles further on, a tile's worth for each pass over the depth.
    if (kernel.config.prefetch == Prefetch::Left && !converted) {
      tile.ahead = {leftRun(rowAt(firstRow + 2 * tileRows), taps).start};
      tile.aheadBytes = tileRows * p.group * typeOf(p.left).getElementBytes();
    }
    return tile.multiply(kernel, depthInPass(), passDepth, before);
  });
  auto withEarlierPasses = [&] {
    return addEach(emit, totals, llvm::map_to_vector(llvm::seq(rows * tileVectors), [&](int64_t each) {
                     return emit.loadVector(own, each * emit.width);
                   }));
  };
  return emit.branch(emit.isNonNegative(-pass), [&] { return totals; }, withEarlierPasses);
}

void Contraction::multiplyShort(Dim rows, Dim firstRow, const Buffer &own) {
  ShortTile work{.tile = prototype,
                 .rows = rows,
                 .taps = tapsInPass(),
                 .mostTaps = passTaps,
                 .steps = depthInPass(),
                 .mostSteps = passDepth,
                 .sumPitch = tileColumns,
                 .pass = pass};
  for (int64_t j = 0; j < tileVectors; ++j)
    work.sums.push_back(emit.at(own, j * emit.width));
  multiplyShortTile(kernel, work, [&](Dim row, Dim tap) {
    return (converted ? convertedRun(firstRow + row, tap) : leftRun(rowAt(firstRow + row), tapAt(tap))).start;
  });
}

void Contraction::handOver(Dim firstRow, Dim count, const Buffer &own, Sink sink) {
  Dim first = block.columnBlock * tileVectors;
  emit.loop(0, count, tileRows, [&](Dim row) {
    Dim index = rowAt(firstRow + row);
    emit.vectorLoop(p.columns, first, min(first + tileVectors, vectors), std::min<int64_t>(tileVectors, 4),
                    [&](Dim column) {
                      Value total = emit.load(own, row * tileColumns + column - first * emit.width);
                      sink(p.resultIndex(block.batch, index, column), total);
                    });
  });
}

namespace {

/// The first half's sums wait in `held` for the second's.
void computePair(Kernel &kernel, Contraction &contraction, Contraction::Block block, const Buffer &held) {
  Emitter &emit = kernel.emit;
  emit.loop(2, [&](Dim half) {
    block.batch = {half};
    contraction.compute(block, [&](const Index &place, Value sums) {
      Dim slot =
          (place[1] - block.firstTile * contraction.tileRows - block.columnBlock) * contraction.tileColumns + place[2];
      emit.when(emit.isNonNegative(-half), [&] { emit.store(held, slot, sums); });
      emit.when(emit.isNonNegative(half - 1), [&] {
        Value first = emit.load(held, slot);
        kernel.finishFrom(contraction.p.op->getResult(0), {0, place[1], place[2]},
                          [=](ArrayRef<Dim> index) { return index[0] == 0 ? first : sums; });
      });
    });
  });
}

} // namespace

/// A task is one block, or that of both halves of a pair. Blocks of rows differ by at most one tile.
Launch generateContraction(Kernel &kernel) {
  Operation *op = findAnchor(kernel.function);
  Dim rows = Product(op).rows, allTiles = ceilDiv(rows, kernel.config.registerTile[0]);
  int64_t blockTiles = std::max<int64_t>(kernel.config.cacheTile[0] / kernel.config.registerTile[0], 1);
  Contraction contraction(kernel, op, rows, min(allTiles, blockTiles));
  Dim rowBlocks = ceilDiv(allTiles, blockTiles);
  Shape space = isPair(op) ? Shape() : contraction.p.batch;
  Buffer held =
      kernel.allocate(elementOf(op->getResult(0)),
                      isPair(op) ? min(allTiles, blockTiles) * contraction.tileRows * contraction.tileColumns : 0);
  // Blocks of columns come in groups, whose loop is outside that over the rows.
  if (kernel.config.packing == Packing::Kept || kernel.config.order == Order::Columns)
    space.append({ceilDiv(contraction.columnBlocks, contraction.groupBlocks), rowBlocks,
                  min(contraction.columnBlocks, contraction.groupBlocks)});
  else
    space.append({1, rowBlocks, contraction.columnBlocks});
  Dim tasks = kernel.forEachTask(space, [&](Index index) {
    Emitter &emit = kernel.emit;
    Dim inGroup = index.pop_back_val(), rowBlock = index.pop_back_val();
    Dim columnBlock = index.pop_back_val() * contraction.groupBlocks + inGroup;
    Dim firstTile = emit.nameIndex(floorDiv(rowBlock * allTiles, rowBlocks), allTiles);
    Dim tiles = emit.nameIndex(floorDiv((rowBlock + 1) * allTiles, rowBlocks) - firstTile, blockTiles + 1);
    emit.when(emit.isNonNegative(contraction.columnBlocks - 1 - columnBlock), [&] {
      Contraction::Block block{index, 0, firstTile, tiles, emit.nameIndex(columnBlock, contraction.columnBlocks)};
      if (isPair(op))
        return computePair(kernel, contraction, block, held);
      contraction.compute(block,
                          [&](const Index &place, Value sums) { kernel.finishFrom(op->getResult(0), place, sums); });
    });
  });
  return {tasks, contraction.cycles() + kernel.cyclesFor(typeOf(kernel.result).getNumElements())};
}

} // namespace pliant::kernel
