#include "compiler/backend/cpu/generators/Contraction.h"

#include "compiler/analysis/Pairs.h"
#include "compiler/backend/cpu/dot/ShortTile.h"
#include "compiler/backend/cpu/emit/Sums.h"
#include "compiler/backend/cpu/feed/Weights.h"
#include "compiler/backend/cpu/generators/Generators.h"
#include "compiler/support/Error.h"

namespace pliant::cpu {

Contraction::Contraction(Kernel &kernel, Operation *op, Dim runRows, Dim mostTiles)
    : Tiling(kernel, op, runRows, mostTiles), right(feedColumns(*this)) {
  if (kernel.config.epilogue == Epilogue::Fetched &&
      (op != findAnchor(kernel.function) || isPair(op) || findStencilAfterConv(kernel.function)))
    throw CompileError("illegal compilation_info: epilogue = fetched is for a single product that ends its kernel");
  // A matrix unit makes no spans by itself.
  splitSum(method.dot->unit ? std::min(right->longestPass(), kLongestSum) : right->longestPass());
  keepsSums = passes != 1 || hasPatches();
  Dim rows = (keepsSums ? mostTiles : 1) * tileRows;
  sums = kernel.allocate(p.sum, (hasPatches() ? roundUp(rows, emit.width) : rows) * tileColumns);
  earlierSpans = kernel.allocate(p.sum, spanTaps ? mostTiles * tileRows * tileColumns : 0);
  right->reserve();
  left = feedRows(*this);
  if (hasPatches())
    patches.emplace(*this);
}

/// A thread keeps what it makes of a block's rows for its next tasks on them.
void Contraction::prepareRows() {
  // The halves of a pair have the same rows, if they are broadcast.
  Element origin = skipViews({p.left, p.leftIndex(block.batch, 0, Index(p.taps.size(), 0), 0)});
  Dim batch = isa<graph::ConvOp>(p.op) ? block.batch[0] : offsetOf(origin.index, shapeOf(origin.tensor));
  right->prepareOnce(batch * runRows + block.firstTile * tileRows, [&] {
    left->stage();
    if (patches)
      patches->transposeRows(*left);
  });
}

void Contraction::compute(const Block &next, Sink sink) {
  block = next;
  right->enterBlock();
  if (method.ofRows || patches)
    prepareRows();
  if (patches)
    patches->multiply(sums);
  emit.loop(passes, [&](Dim current) {
    pass = current;
    right->enterPass();
    emit.loop(0, block.tiles, mostTiles, [&](Dim number) { tile(number, sink); });
  });
}

Dim Contraction::cycles() const {
  // Two multiply-adds start in a cycle, and fetching the right operand costs as much as a few more rows.
  constexpr int64_t kFetchRows = 8;
  return floorDiv(product(p.batch) * vectors * (p.rows + kFetchRows) * p.steps() * right->tile.members(), 2);
}

void Contraction::splitSum(int64_t most) {
  Dim taps = product(p.taps);
  int64_t depth = p.depth.constant().value_or(0);
  auto powerBelow = [](int64_t size) {
    return static_cast<int64_t>(llvm::bit_floor<uint64_t>(std::max<int64_t>(size, 1)));
  };
  // Powers of two keep each pass within a span. A tile that takes the whole sum makes the same spans by itself.
  bool isOnePass = taps == 1 && depth > 0 && depth <= most;
  if (isLongSum(p.sum, p.steps()) && !isOnePass) {
    spanTaps = depth > 0 ? powerBelow(kLongestSum / depth) : 1;
    most = powerBelow(std::min(most, kLongestSum));
  }
  if (depth > 0 && depth <= most) {
    passTaps = min(spanTaps ? powerBelow(most / depth) : ceilDiv(taps, ceilDiv(taps, most / depth)), taps);
    passDepth = p.depth;
  } else {
    passTaps = 1;
    passDepth = roundUp(depth > 0 && !spanTaps ? ceilDiv(p.depth, ceilDiv(p.depth, most)) : most, kPanel);
  }
  depthPieces = max(ceilDiv(p.depth, passDepth), 1);
  passes = max(ceilDiv(taps, passTaps), 1) * depthPieces;
  capacity = roundUp(passTaps * min(passDepth, p.depth), kPanel);
}

Dim Contraction::placeInSpan(Dim of) const {
  return spanTaps ? mod(firstTap(of), spanTaps) + mod(firstPosition(of), kLongestSum) : of;
}

Dim Contraction::spanOf(Dim of) const {
  return floorDiv(firstTap(of), spanTaps) * ceilDiv(p.depth, kLongestSum) + floorDiv(firstPosition(of), kLongestSum);
}

/// To `count` rows of tile `number`, if this pass ends a span.
void Contraction::addEarlierSpans(Dim number, Dim count) {
  emit.when(emit.isNonNegative(min(max(pass + 1 - passes, -placeInSpan(pass + 1)), passes - 2)), [&] {
    emit.loop(0, count * tileVectors, tileRows * tileVectors, [&](Dim vector) {
      Dim offset = number * tileRows * tileColumns + vector * emit.width;
      Values total{emit.loadVector(sums, offset)};
      total = emit.branch(
          emit.isNonNegative(-spanOf(pass)), [&] { return total; },
          [&] { return addEach(emit, emit.loadVector(earlierSpans, offset), total); });
      for (const Buffer &buffer : {sums, earlierSpans})
        emit.storeVector(buffer, offset, total[0]);
    });
  });
}

void Contraction::tile(Dim number, Sink sink) {
  Dim firstRow = (block.firstTile + number) * tileRows;
  Buffer own = emit.at(sums, keepsSums ? number * tileRows * tileColumns : 0);
  Dim count = min(runRows - firstRow, tileRows);
  right->enterTile(number * tileRows, count);
  // Each of these holds if it is at least 0.
  Dim isLast = pass + 1 - passes, isWhole = min(count - tileRows, p.columns - (block.columnBlock + 1) * tileColumns);
  Dim isDirect =
      kernel.config.epilogue == Epilogue::Direct && !spanTaps && !method.dot->unit ? min(isLast, isWhole) : -1;
  if (kernel.config.epilogue == Epilogue::Fetched)
    emit.when(emit.isNonNegative(isLast), [&] { fetchEpilogue(firstRow, count); });
  auto withRows = [&](int64_t rows) {
    Values totals = right->multiply(number * tileRows, rows,
                                    [&](const Tile &start) { return multiply(start, rows, firstRow, own); });
    auto stage = [&] {
      for (auto [each, total] : llvm::enumerate(totals))
        emit.storeVector(own, static_cast<int64_t>(each) * emit.width, total);
    };
    if (rows < tileRows || isDirect == -1)
      stage();
    else
      emit.when(emit.isNonNegative(isDirect), [&] { handOverWhole(firstRow, totals, sink); }, stage);
  };
  // Only a convolution's last few pixels are left over. A matmul's few rows may be all its work, and keep their code.
  if (method.dot->unit)
    multiplyMatrices(count, firstRow, own);
  else if (isa<graph::ConvOp>(p.op) && runRows == p.rows && p.steps() != 0)
    forFullOrShortTile(emit, count, runRows, tileRows, withRows, [&] { multiplyShort(count, firstRow, own); });
  else
    forRowCount(emit, count, runRows, tileRows, withRows);
  if (spanTaps)
    addEarlierSpans(number, count);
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
  Values totals = emit.branch(
      emit.isNonNegative(-earlierParts()), [&] { return Values(rows * tileVectors, emit.splat(emit.zero(p.sum))); },
      [&] {
        return llvm::map_to_vector(llvm::seq(rows * tileVectors),
                                   [&](int64_t each) { return emit.loadVector(own, each * emit.width); });
      });
  return emit.loop(0, tapsInPass(), passTaps, totals, [&](Dim tap, ValueRange before) {
    Index taps = tapAt(tap);
    Tile tile = start;
    for (int64_t row = 0; row < rows; ++row)
      tile.rows.push_back(left->runAt({firstRow + row, rowIndices[row], tap, taps}));
    tile.advance(emit, tap * p.depth);
    if (kernel.config.prefetch == Prefetch::Left)
      left->fetchAhead(tile, firstRow + 2 * tileRows, taps);
    return tile.multiply(kernel, depthInPass(), passDepth, before);
  });
}

void Contraction::multiplyMatrices(Dim rows, Dim firstRow, const Buffer &own) {
  method.dot->unit->add(kernel, {.rows = left->runAt({firstRow, rowAt(firstRow), 0, tapAt(0)}).start,
                                 .rowPitch = left->rowPitch(),
                                 .rowCount = rows,
                                 .panels = right->tile.columns,
                                 .steps = tapsInPass() * depthInPass(),
                                 .mostSteps = capacity,
                                 .sums = own,
                                 .pass = earlierParts()});
}

void Contraction::multiplyShort(Dim rows, Dim firstRow, const Buffer &own) {
  ShortTile work{.tile = right->tile,
                 .rows = rows,
                 .taps = tapsInPass(),
                 .mostTaps = passTaps,
                 .steps = depthInPass(),
                 .mostSteps = passDepth,
                 .sumPitch = tileColumns,
                 .pass = earlierParts(),
                 .goesOn = true};
  for (int64_t j = 0; j < tileVectors; ++j)
    work.sums.push_back(emit.at(own, j * emit.width));
  multiplyShortTile(kernel, work, [&](Dim row, Dim tap) {
    return left->runAt({firstRow + row, rowAt(firstRow + row), tap, tapAt(tap)}).start;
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

bool isContraction(mlir::func::FuncOp function) {
  return hasAnchor<graph::MatmulOp, graph::ConvOp>(function) && !findStencilAfterConv(function);
}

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
  if (const MatrixUnit *unit = contraction.method.dot->unit)
    unit->release(kernel);
  return {tasks, contraction.cycles() + kernel.cyclesFor(typeOf(kernel.result).getNumElements())};
}

} // namespace

const Generator kContraction{.matches = isContraction,
                             .configure = configureContraction,
                             .offer = offerContraction,
                             .prepare = packAhead,
                             .emit = emitWith<generateContraction>};

} // namespace pliant::cpu
