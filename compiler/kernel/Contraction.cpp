// The generator for matmuls and convolutions. Sums run in a fixed order, however the tasks are split among threads.
//
//   for each task: a block of rows, and one register tile's columns
//     for each pass: as much of the sum as keeps its share of the right operand in L2
//       pack that share, unless the compiler has
//       for each tile of rows
//         for each step: broadcast an element of each row, and multiply it by a vector of each panel
//         after the last pass, run the epilogue on the tile
#include "compiler/kernel/Generators.h"
#include "compiler/kernel/Panels.h"
#include "compiler/kernel/Weights.h"
#include "compiler/support/Error.h"

namespace pliant::kernel {
namespace {

class Contraction {
public:
  explicit Contraction(Kernel &kernel)
      : kernel(kernel), emit(kernel.emit), p(findAnchor(kernel.function)), element(elementOf(p.left)),
        tileRows(kernel.config.registerTile[0]), tileVectors(kernel.config.registerTile[1]),
        tileColumns(tileVectors * emit.width), vectors(ceilDiv(p.columns, emit.width)),
        columnBlocks(ceilDiv(vectors, tileVectors)) {
    if (kernel.config.packing != Packing::Scratch)
      packed = packedParameter(kernel.function, kernel.info);
    splitSum();
  }

  Launch generate() {
    int64_t blockTiles = std::max<int64_t>(kernel.config.cacheTile[0] / tileRows, 1);
    Dim allTiles = ceilDiv(p.rows, tileRows), rowBlocks = ceilDiv(allTiles, blockTiles);
    sums = kernel.allocate(element, (passes == 1 ? 1 : min(allTiles, blockTiles)) * tileRows * tileColumns);
    if (!packed)
      scratchPanels = kernel.allocate(element, roundUp(tileColumns, kPanel) * capacity);
    prepareZeros();

    Shape space = p.batch;
    space.append({rowBlocks, columnBlocks});
    Dim tasks = kernel.forEachTask(space, [&](Index index) {
      columnBlock = index.pop_back_val();
      Dim rowBlock = index.pop_back_val();
      batchIndex = index;
      // Blocks differ by at most one tile.
      Dim firstTile = emit.nameIndex(floorDiv(rowBlock * allTiles, rowBlocks), allTiles);
      tiles = emit.nameIndex(floorDiv((rowBlock + 1) * allTiles, rowBlocks) - firstTile, blockTiles + 1);
      emit.loop(passes, [&](Dim current) {
        pass = current;
        findPanels();
        emit.loop(0, tiles, blockTiles, [&](Dim number) { tile(number, (firstTile + number) * tileRows); });
      });
    });
    // Two multiply-adds start in a cycle, unless the right operand's arrival sets the pace.
    Dim perStep = product(p.batch) * vectors * (p.rows + 8);
    return {tasks, floorDiv(perStep * p.steps(), 2) + kernel.cyclesFor(typeOf(kernel.result).getNumElements())};
  }

private:
  /// A pass is some whole taps or, if one is too long, a piece of one.
  void splitSum() {
    int64_t most = kernel.config.cacheTile[1];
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

  Dim firstTap(Dim of) const { return floorDiv(of, depthPieces) * passTaps; }
  Dim firstPosition(Dim of) const { return mod(of, depthPieces) * passDepth; }
  Dim firstStep(Dim of) const { return firstTap(of) * p.depth + firstPosition(of); }
  Dim tapsInPass() const { return min(product(p.taps) - firstTap(pass), passTaps); }
  Dim depthInPass() const { return min(p.depth - firstPosition(pass), passDepth); }

  Dim packedOffset(Dim vector, Dim step) const {
    return offsetOf(batchIndex, p.batch) * p.panels() * p.steps() * kPanel +
           panelOffset(vector, emit.width, p.steps()) + step * kPanel;
  }

  /// Vectors past the last one repeat it, and the epilogue leaves them out.
  void findPanels() {
    Dim first = columnBlock * tileVectors, count = min(vectors - first, tileVectors);
    if (!packed)
      packBlock(kernel, p, batchIndex, {firstStep(pass), tapsInPass() * depthInPass(), first, count}, scratchPanels,
                capacity);
    prototype.columns.clear();
    for (int64_t j = 0; j < tileVectors; ++j) {
      Dim own = min(j, count - 1);
      prototype.columns.push_back(packed ? emit.at(kernel.bufferOf(packed), packedOffset(first + own, firstStep(pass)))
                                         : emit.at(scratchPanels, panelOffset(own, emit.width, capacity)));
    }
  }

  /// A tap in a convolution's padding reads these.
  void prepareZeros() {
    Index tap = loopIndex(p.taps), index = p.leftIndex(Index(p.batch.size(), 0), Dim::index("row", p.rows), tap, 0);
    padded = isa<graph::ConvOp>(p.op) && llvm::any_of(llvm::seq<size_t>(1, index.size() - 1), [&](size_t axis) {
               return !provablyLessEqual(0, index[axis]) || !provablyLessEqual(index[axis] + 1, shapeOf(p.left)[axis]);
             });
    if (padded)
      zeros = kernel.allocateZeros(element, passDepth);
  }

  /// A run of the left operand: where it starts, and how far apart its elements lie.
  Tile::Run leftRun(Dim row, ArrayRef<Dim> tap) {
    Dim position = Dim::index("position", p.depth);
    Index index = p.leftIndex(batchIndex, row, tap, position);
    Element source = skipViews({p.left, index});
    Dim offset = offsetOf(source.index, shapeOf(source.tensor));
    std::optional<Dim> stride = offset.coefficientOf(position);
    if (!stride || !isa<mlir::BlockArgument>(source.tensor))
      throw CompileError("a contraction's left operand must be a strided view of a parameter");
    Buffer run = emit.at(kernel.bufferOf(source.tensor), offset - *stride * (position - firstPosition(pass)));
    if (padded) {
      auto spatial = [](ArrayRef<Dim> all) { return all.drop_front().drop_back(); };
      Value inside = emit.isInside(spatial(index), spatial(shapeOf(p.left)));
      run = {emit.select(inside, run.pointer, zeros.pointer), element};
    }
    return {run, *stride};
  }

  /// The panels that follow this pass's, which its tiles fetch while they run.
  SmallVector<Buffer> nextPanels() {
    Dim first = mod(columnBlock + floorDiv(pass + 1, passes), columnBlocks) * tileVectors;
    SmallVector<Buffer> next;
    for (int64_t j = 0; j < tileVectors; j += kPanel / emit.width)
      next.push_back(emit.at(kernel.bufferOf(packed), packedOffset(first + j, firstStep(mod(pass + 1, passes)))));
    return next;
  }

  void tile(Dim number, Dim firstRow) {
    Buffer own = emit.at(sums, passes == 1 ? 0 : number * tileRows * tileColumns);
    Dim count = min(p.rows - firstRow, tileRows);
    if (packed && kernel.config.prefetch)
      prototype.fetchShare(emit, nextPanels(), passTaps * passDepth, number, tiles);
    forRowCount(emit, count, p.rows, tileRows, [&](int64_t rows) { multiply(rows, firstRow, own); });
    emit.when(emit.isNonNegative(pass + 1 - passes), [&] { epilogue(firstRow, count, own); });
  }

  void multiply(int64_t rows, Dim firstRow, const Buffer &own) {
    Shape rowIndices;
    for (int64_t row = 0; row < rows; ++row)
      rowIndices.push_back(emit.nameIndex(firstRow + row, p.rows));
    auto fresh = [&] { return Values(rows * tileVectors, emit.splat(emit.zero(element))); };
    auto resumed = [&] {
      return llvm::map_to_vector(llvm::seq(rows * tileVectors),
                                 [&](int64_t each) { return emit.loadVector(own, each * emit.width); });
    };
    Values totals = emit.branch(emit.isNonNegative(-pass), fresh, resumed);

    totals = emit.loop(0, tapsInPass(), passTaps, totals, [&](Dim tap, ValueRange before) {
      Index taps = indexAt(emit.nameIndex(firstTap(pass) + tap, product(p.taps)), p.taps);
      Tile tile = prototype;
      tile.rows = llvm::map_to_vector(rowIndices, [&](Dim row) { return leftRun(row, taps); });
      for (Buffer &column : tile.columns)
        column = emit.at(column, tap * p.depth * kPanel);
      for (Buffer &line : tile.ahead)
        line = emit.at({line.pointer, emit.b.getI8Type()}, tap * p.depth * tile.aheadBytes);
      return tile.multiply(emit, depthInPass(), passDepth, before);
    });
    for (auto [each, total] : llvm::enumerate(totals))
      emit.storeVector(own, static_cast<int64_t>(each) * emit.width, total);
  }

  void epilogue(Dim firstRow, Dim count, const Buffer &own) {
    Dim first = columnBlock * tileVectors;
    emit.loop(0, count, tileRows, [&](Dim row) {
      Dim index = emit.nameIndex(firstRow + row, p.rows);
      emit.vectorLoop(p.columns, first, min(first + tileVectors, vectors), std::min<int64_t>(tileVectors, 4),
                      [&](Dim column) {
                        Value total = emit.load(own, row * tileColumns + column - first * emit.width);
                        kernel.finishFrom(p.op->getResult(0), p.resultIndex(batchIndex, index, column), total);
                      });
    });
  }

  Kernel &kernel;
  Emitter &emit;
  Product p;
  Type element;
  int64_t tileRows, tileVectors, tileColumns;
  Dim vectors, columnBlocks;
  Dim passTaps, passDepth, depthPieces, passes, capacity;
  Value packed;
  Buffer sums, scratchPanels, zeros;
  bool padded = false;

  // Where the loops are.
  Index batchIndex;
  Dim columnBlock, tiles, pass;
  Tile prototype; ///< At the start of the pass, and without its rows.
};

} // namespace

Launch generateContraction(Kernel &kernel) { return Contraction(kernel).generate(); }

} // namespace pliant::kernel
