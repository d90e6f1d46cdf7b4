// The loops of a matmul or convolution.
//
//   for each pass: as much of the sum as keeps its share of the right operand in L2
//     have the feeds bring that share and the rows to the instruction
//     for each tile of the block's rows
//       for each step: multiply each row by each vector of columns
//       after the last pass, hand the tile over
//
// A pass goes on from the sums of the one before. So each sum takes its steps in order, whatever the tiles, passes and
// threads are, and a row has the same bits in every variant. Only a long sum starts again from 0, in *spans* that
// depend on its shape alone.
#pragma once

#include "compiler/backend/cpu/feed/Patches.h"

namespace pliant::cpu {

class Contraction : public Tiling {
public:
  /// Takes a vector of sums, with its index in the product's result.
  using Sink = llvm::function_ref<void(const Index &, Value)>;

  /// Reserves scratch for blocks of up to `mostTiles` tiles.
  Contraction(Kernel &kernel, Operation *op, Dim runRows, Dim mostTiles);

  void compute(const Block &next, Sink sink);
  Dim cycles() const;

private:
  void splitSum(int64_t most);
  void prepareRows();
  /// 0 if the pass at hand starts its sums from 0, and else positive.
  Dim earlierParts() const { return placeInSpan(pass) + (patches ? 1 : 0); }
  /// How far a pass is from the start of its span, and the number of that span.
  Dim placeInSpan(Dim of) const;
  Dim spanOf(Dim of) const;
  void addEarlierSpans(Dim number, Dim count);
  void tile(Dim number, Sink sink);
  void fetchEpilogue(Dim firstRow, Dim count);
  Values multiply(const Tile &start, int64_t rows, Dim firstRow, const Buffer &own);
  void multiplyMatrices(Dim rows, Dim firstRow, const Buffer &own);
  void multiplyShort(Dim rows, Dim firstRow, const Buffer &own);
  void handOverWhole(Dim firstRow, ValueRange totals, Sink sink);
  void handOver(Dim firstRow, Dim count, const Buffer &own, Sink sink);

  std::unique_ptr<ColumnFeed> right;
  std::unique_ptr<RowFeed> left;
  std::optional<Patches> patches;
  int64_t spanTaps = 0;   ///< 0 if the passes make one span.
  bool keepsSums = false; ///< Each tile of a block has its own place in `sums`.
  Buffer sums, earlierSpans;
};

/// The heuristic, and the tuner's moves.
Variants configureContraction(mlir::func::FuncOp function, const Target &target);
void offerContraction(Moves &moves, mlir::func::FuncOp function, const Target &target);

} // namespace pliant::cpu
