// The loops of a matmul or convolution. Sums run in a fixed order, however the blocks are split among threads.
//
//   for each pass: as much of the sum as keeps its share of the right operand in L2
//     pack that share, unless the compiler has
//     for each tile of the block's rows
//       for each step: broadcast an element of each row, and multiply it by a vector of each panel
//       after the last pass, hand the tile over
#pragma once

#include "compiler/kernel/CodedTile.h"
#include "compiler/kernel/Converted.h"
#include "compiler/kernel/Kernel.h"
#include "compiler/kernel/Product.h"

namespace pliant::kernel {

class Contraction {
public:
  /// Some tiles of rows, and one register tile's columns. Rows count from `origin`, within a run of `runRows`.
  struct Block {
    Index batch;
    Dim origin, firstTile, tiles, columnBlock;
  };
  /// Takes a vector of sums, with its index in the product's result.
  using Sink = llvm::function_ref<void(const Index &, Value)>;

  /// Reserves scratch for blocks of up to `mostTiles` tiles.
  Contraction(Kernel &kernel, Operation *op, Dim runRows, Dim mostTiles);

  void compute(const Block &next, Sink sink);
  Dim cycles() const;

  const Product p;
  const int64_t tileRows, tileVectors, tileColumns;
  const Dim vectors, columnBlocks;
  const int64_t groupBlocks; ///< How many blocks of columns are packed together.

private:
  void splitSum();
  Dim firstTap(Dim of) const { return floorDiv(of, depthPieces) * passTaps; }
  Dim firstPosition(Dim of) const { return mod(of, depthPieces) * passDepth; }
  Dim firstStep(Dim of) const { return firstTap(of) * p.depth + firstPosition(of); }
  Dim tapsInPass() const { return min(product(p.taps) - firstTap(pass), passTaps); }
  Dim depthInPass() const { return min(p.depth - firstPosition(pass), passDepth); }
  Dim rowsInBlock() const { return min(runRows - block.firstTile * tileRows, block.tiles * tileRows); }
  Dim rowAt(Dim inRun) { return block.origin + emit.nameIndex(inRun, runRows); }
  Index tapAt(Dim inPass) { return indexAt(emit.nameIndex(firstTap(pass) + inPass, product(p.taps)), p.taps); }

  Dim keptCapacity() const;
  Buffer panelAt(ArrayRef<Dim> batch, Dim vector, Dim step);
  void packGroup();
  void findPanels();
  SmallVector<Buffer> nextPanels();
  void prepareZeros();
  void prepareConversions();
  void convertRows();
  Tile::Run leftRun(Dim row, ArrayRef<Dim> tap);
  Tile::Run convertedRun(Dim inRun, Dim tap);
  void tile(Dim number, Sink sink);
  void fetchEpilogue(Dim firstRow, Dim count);
  Values multiply(const Tile &start, int64_t rows, Dim firstRow, const Buffer &own);
  void multiplyShort(Dim rows, Dim firstRow, const Buffer &own);
  void handOverWhole(Dim firstRow, ValueRange totals, Sink sink);
  void handOver(Dim firstRow, Dim count, const Buffer &own, Sink sink);

  Kernel &kernel;
  Emitter &emit;
  Type element; ///< Of the sums and the panels.
  Dim runRows, mostTiles;
  Dim passTaps, passDepth, depthPieces, passes, capacity;
  Value packed;
  std::optional<CodedTile> coded;
  std::optional<WidenedPanels> widened;
  std::optional<ConvertedRows> converted;
  Buffer sums, scratchPanels, zeros;
  bool padded = false;

  // Where the loops are.
  Block block;
  Dim pass;
  Tile prototype; ///< At the start of the pass, and without its rows.
};

} // namespace pliant::kernel
