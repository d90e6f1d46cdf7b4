// A feed takes one operand of a contraction from where it is stored to what the instruction reads. The generator writes
// the loops, and tells the feeds where in them it is.
#pragma once

#include "compiler/backend/cpu/feed/Method.h"

namespace pliant::cpu {

/// How a contraction is cut up, and where its loops are.
struct Tiling {
  /// Some tiles of rows, and one register tile's columns. Rows count from `origin`, within a run of `runRows`.
  struct Block {
    Index batch;
    Dim origin, firstTile, tiles, columnBlock;
  };

  Tiling(Kernel &kernel, Operation *op, Dim runRows, Dim mostTiles)
      : kernel(kernel), emit(kernel.emit), p(op), method(methodFor(p, kernel.target, kernel.info)), runRows(runRows),
        mostTiles(mostTiles) {}

  Dim firstTap(Dim of) const { return floorDiv(of, depthPieces) * passTaps; }
  Dim firstPosition(Dim of) const { return mod(of, depthPieces) * passDepth; }
  Dim firstStep(Dim of) const { return firstTap(of) * p.depth + firstPosition(of); }
  Dim tapsInPass() const { return min(product(p.taps) - firstTap(pass), passTaps); }
  Dim depthInPass() const { return min(p.depth - firstPosition(pass), passDepth); }
  Dim rowsInBlock() const { return min(runRows - block.firstTile * tileRows, block.tiles * tileRows); }
  Dim rowAt(Dim inRun) const { return block.origin + emit.nameIndex(inRun, runRows); }
  bool hasPatches() const { return p.patches > 0 && method.packing == Packing::Constant; }
  Index tapAt(Dim inPass) const { return indexAt(emit.nameIndex(firstTap(pass) + inPass, product(p.taps)), p.taps); }

  Kernel &kernel;
  Emitter &emit;
  const StoredProduct p;
  const Method method;
  const Dim runRows, mostTiles;
  const int64_t tileRows = kernel.config.registerTile[0], tileVectors = kernel.config.registerTile[1],
                tileColumns = tileVectors * emit.width;
  const Dim vectors = ceilDiv(p.columns, emit.width), columnBlocks = ceilDiv(vectors, tileVectors);
  /// How many blocks of columns are packed together.
  const int64_t groupBlocks = method.packing == Packing::Kept ? kernel.config.cacheTile[1] : 1;
  /// A pass is some whole taps or, if one is too long, a piece of one. It has at most `capacity` steps.
  Dim passTaps, passDepth, depthPieces, passes, capacity;

  Block block;
  Dim pass;
};

/// Of the right operand.
class ColumnFeed {
public:
  using Multiply = llvm::function_ref<Values(const Tile &)>;

  explicit ColumnFeed(const Tiling &at) : tile(at.method.tile()), at(at) {}
  virtual ~ColumnFeed() = default;

  virtual int64_t longestPass() const { return kernel.config.cacheTile.back(); }
  /// Once the passes are known.
  virtual void reserve() {}
  /// As `Kernel::prepareOnce`, whose one key this feed may have taken.
  virtual void prepareOnce(Dim key, llvm::function_ref<void()> fill) { kernel.prepareOnce(key, fill); }

  virtual void enterBlock() {}
  virtual void enterPass() = 0;
  /// At `count` of the block's rows, from `first` on.
  virtual void enterTile(Dim /*first*/, Dim /*count*/) {}
  /// The pass's sums for `count` such rows, in row-major order. `overPanels` computes them from a tile's columns.
  virtual Values multiply(Dim /*first*/, int64_t /*count*/, Multiply overPanels) { return overPanels(tile); }

  Tile tile; ///< At the start of the pass, and without its rows.

protected:
  const Tiling &at;
  Kernel &kernel = at.kernel;
  Emitter &emit = at.emit;
  const StoredProduct &p = at.p;
};

/// Of the left operand.
class RowFeed {
public:
  /// A row by its number in the run and in the product, and a tap by its number in the pass and its index.
  struct Place {
    Dim inRun, row, inPass;
    Index tap;
  };

  virtual ~RowFeed() = default;

  /// Converts the block's rows, if the method needs that.
  virtual void stage() {}
  /// The whole run of one tap of a row, as it is stored.
  virtual Tile::Run storedRun(Dim row, ArrayRef<Dim> tap) = 0;
  virtual Tile::Run runAt(const Place &place) = 0;
  /// The steps from one staged row to the next.
  virtual Dim rowPitch() const { return 0; }
  /// Has a tile ask for the rows from `inRun` on, if they are to come from memory.
  virtual void fetchAhead(Tile &, Dim /*inRun*/, const Index & /*tap*/) {}
};

/// Those that the method asks for. The rows' needs the passes to be known.
std::unique_ptr<ColumnFeed> feedColumns(const Tiling &at);
std::unique_ptr<RowFeed> feedRows(const Tiling &at);
/// For `feedColumns`: weights that stay as a `graph.unpack` has them.
std::unique_ptr<ColumnFeed> feedCodes(const Tiling &at);

} // namespace pliant::cpu
