// The feeds that give a tile its columns in panels.
#include "compiler/analysis/Pairs.h"
#include "compiler/backend/cpu/feed/Feed.h"
#include "compiler/backend/cpu/feed/Panels.h"

namespace pliant::cpu {
namespace {

class PanelFeed : public ColumnFeed {
protected:
  using ColumnFeed::ColumnFeed;

  Dim firstVector() const { return at.block.columnBlock * at.tileVectors; }
  Dim ownVectors() const { return min(at.vectors - firstVector(), at.tileVectors); }
  /// `start` takes a vector's number in the tile. Vectors past the last one repeat it, and the epilogue leaves them
  /// out.
  void pointTile(llvm::function_ref<Buffer(Dim)> start) {
    tile.columns =
        llvm::map_to_vector(llvm::seq(at.tileVectors), [&](int64_t j) { return start(min(j, ownVectors() - 1)); });
  }
};

/// Each pass packs its own share.
class PerPass : public PanelFeed {
public:
  explicit PerPass(const Tiling &at) : PanelFeed(at) {}

  void reserve() override { panels = kernel.allocate(p.sum, roundUp(at.tileColumns, kPanel) * at.capacity); }

  void enterPass() override {
    packBlock(kernel, p, at.block.batch,
              {at.firstStep(at.pass), at.tapsInPass() * at.depthInPass(), firstVector(), ownVectors()}, panels,
              at.capacity);
    pointTile([&](Dim own) { return emit.at(panels, panelOffset(own, emit.width, at.capacity)); });
  }

private:
  Buffer panels;
};

/// The compiler has packed the whole sum.
class Packed : public PanelFeed {
public:
  explicit Packed(const Tiling &at) : PanelFeed(at) {}

  void enterPass() override {
    pointTile([&](Dim own) { return panelAt(at.block.batch, firstVector() + own, at.firstStep(at.pass)); });
  }

  /// The tiles fetch the panels that follow this pass's while they run.
  void enterTile(Dim first, Dim count) override {
    if (kernel.config.prefetch != Prefetch::Right)
      return;
    Dim carry = floorDiv(at.pass + 1, at.passes);
    Index batch = at.block.batch;
    if (isPair(p.op)) {
      batch[0] = mod(at.block.batch[0] + carry, 2);
      carry = carry * at.block.batch[0];
    }
    Dim vector = mod(at.block.columnBlock + carry, at.columnBlocks) * at.tileVectors;
    // With a lookahead, memory sets the pace. It is quicker for several streams, so each panel is fetched in pieces.
    constexpr int64_t kStreams = 4;
    int64_t panels = llvm::divideCeilSigned(at.tileColumns, kPanel);
    int64_t pieces = kernel.config.lookahead == 0 ? 1 : std::max<int64_t>(kStreams / panels, 1);
    Dim steps = at.passTaps * at.passDepth, start = at.firstStep(mod(at.pass + 1, at.passes));
    SmallVector<Buffer> next;
    for (int64_t j = 0; j < at.tileVectors; j += kPanel / emit.width)
      for (int64_t piece = 0; piece < pieces; ++piece)
        next.push_back(panelAt(batch, vector + j, start + floorDiv(piece * steps, pieces)));
    tile.fetchShare(emit, next, steps, first, count, pieces * at.rowsInBlock());
  }

protected:
  virtual Buffer panelAt(ArrayRef<Dim> batch, Dim vector, Dim step) {
    return emit.at(packedWeights(kernel, p),
                   (p.firstPanel(batch) * p.pitch() + step) * kPanel + panelOffset(vector, emit.width, p.pitch()));
  }
};

/// A thread packs the whole sum for a group of blocks, and keeps it from task to task.
class Kept : public Packed {
public:
  using Packed::Packed;

  void reserve() override {
    panels = kernel.allocate(p.sum, roundUp(min(at.columnBlocks, at.groupBlocks) * at.tileColumns, kPanel) * steps);
  }

  void enterBlock() override {
    Dim group = floorDiv(at.block.columnBlock, at.groupBlocks), first = group * groupVectors;
    kernel.prepareOnce(offsetOf(at.block.batch, p.batch) * at.columnBlocks + group, [&] {
      packBlock(kernel, p, at.block.batch, {0, p.steps(), first, min(at.vectors - first, groupVectors)}, panels, steps);
    });
  }

private:
  Buffer panelAt(ArrayRef<Dim>, Dim vector, Dim step) override {
    return emit.at(panels, panelOffset(mod(vector, groupVectors), emit.width, steps) + step * kPanel);
  }

  /// One more step keeps the panels in different sets of the cache.
  const Dim steps = roundUp(p.steps(), kPanel) + 1, groupVectors = at.groupBlocks * at.tileVectors;
  Buffer panels;
};

/// Packed panels are converted into scratch. The first whole tile to use a pass's panels writes them while it
/// multiplies, which hides the stores. If all the weights fit in L2 and come round again, each pass keeps a place of
/// its own.
class Staged : public Packed {
public:
  using Packed::Packed;

  void reserve() override {
    Dim bytes = floorDiv(typeOf(p.right).getNumElements() * tile.members() * 4, p.group);
    places = provablyLessEqual(bytes, kernel.target.l2Bytes) ? product(p.batch) * at.columnBlocks * at.passes : 1;
    placeSize = at.capacity * tile.members() * at.tileColumns;
    copies = kernel.allocate(p.sum, places * placeSize);
    tags = kernel.allocate(emit.b.getI64Type(), places + 1);
    kernel.prepareOnce(0, [&] { emit.loop(places + 1, [&](Dim each) { emit.store(tags, each, emit.constant(-1)); }); });
  }

  void prepareOnce(Dim key, llvm::function_ref<void()> fill) override {
    auto prepare = [&] {
      fill();
      emit.store(tags, places, emit.evaluate(key));
    };
    emit.when(holds(places, key), [] {}, prepare);
  }

  void enterPass() override {
    Packed::enterPass();
    Dim rowBlocks = ceilDiv(at.runRows, max(at.mostTiles, 1) * at.tileRows);
    number = (offsetOf(at.block.batch, p.batch) * at.columnBlocks + at.block.columnBlock) * at.passes + at.pass;
    place = places == 1 ? 0 : number * min(rowBlocks - 1, 1);
    wasHeld = holds(place, number);
  }

  /// If this pass has been converted before, so has the next, and its packed form would only crowd L2.
  void enterTile(Dim first, Dim count) override {
    Packed::enterTile(first, count);
    if (!tile.ahead.empty())
      tile.aheadBytes =
          emit.nameIndex(emit.select(wasHeld, emit.constant(0), emit.evaluate(tile.aheadBytes)), Range().most);
  }

  Values multiply(Dim, int64_t count, Multiply overPanels) override {
    if (count < at.tileRows)
      return overPanels(tile);
    Tile reader = tile, writer = tile;
    reader.isStaged = true;
    reader.pitch = writer.copyPitch = at.tileColumns;
    writer.copies = emit.at(copies, place * placeSize);
    for (auto [vector, column] : llvm::enumerate(reader.columns))
      column = emit.at(writer.copies, static_cast<int64_t>(vector) * emit.width);
    auto write = [&] {
      emit.store(tags, place, emit.evaluate(number));
      return overPanels(writer);
    };
    return emit.branch(holds(place, number), [&] { return overPanels(reader); }, write);
  }

private:
  Value holds(Dim tag, Dim key) {
    return mlir::arith::CmpIOp::create(emit.b, mlir::arith::CmpIPredicate::eq, emit.load(tags, tag),
                                       emit.evaluate(key));
  }

  Dim places, placeSize;
  Buffer copies, tags; ///< A tag says which pass a place holds. The last is for `prepareOnce`.
  Dim number, place;   ///< Of the pass at hand, among those of every block of columns.
  Value wasHeld;
};

} // namespace

std::unique_ptr<ColumnFeed> feedColumns(const Tiling &at) {
  if (at.method.staging == Staging::Weights)
    return std::make_unique<Staged>(at);
  switch (at.method.packing) {
  case Packing::None:
    return feedCodes(at);
  case Packing::Constant:
    return std::make_unique<Packed>(at);
  case Packing::Scratch:
    return std::make_unique<PerPass>(at);
  case Packing::Kept:
    return std::make_unique<Kept>(at);
  }
}

} // namespace pliant::cpu
