// The feeds that give a tile its rows.
#include "compiler/backend/cpu/feed/Feed.h"
#include "compiler/support/Error.h"

namespace pliant::cpu {
namespace {

/// The rows where they lie.
class InPlace : public RowFeed {
public:
  /// A run has up to `steps` steps.
  InPlace(const Tiling &at, Dim steps) : at(at) {
    Index tap = loopIndex(p.taps), index = p.leftIndex(Index(p.batch.size(), 0), Dim::index("row", p.rows), tap, 0);
    bool isPadded =
        isa<graph::ConvOp>(p.op) && llvm::any_of(llvm::seq<size_t>(1, index.size() - 1), [&](size_t axis) {
          return !provablyLessEqual(0, index[axis]) || !provablyLessEqual(index[axis] + 1, shapeOf(p.left)[axis]);
        });
    if (isPadded)
      zeros = at.kernel.allocateZeros(p.sum, steps * std::max(lanesInStep(), at.method.tile().members()));
  }

  int64_t lanesInStep() const { return p.leftFormat == Format::Own ? p.group : 1; }

  Tile::Run runAt(const Place &place) override { return runAt(place.row, place.tap, at.firstPosition(at.pass)); }
  Tile::Run storedRun(Dim row, ArrayRef<Dim> tap) override { return runAt(row, tap, 0); }

  Tile::Run runAt(Dim row, ArrayRef<Dim> tap, Dim firstPosition) {
    Dim position = Dim::index("position", p.depth);
    Index index = p.leftIndex(at.block.batch, row, tap, position);
    Element source = skipViews({p.left, index});
    Dim offset = offsetOf(source.index, shapeOf(source.tensor));
    std::optional<Dim> stride = offset.coefficientOf(position);
    bool inWords = p.leftFormat != Format::Own;
    if (!stride || !isa<mlir::BlockArgument>(source.tensor) ||
        (inWords && (!isa<graph::MatmulOp>(p.op) || *stride != p.group) && source.tensor != p.left))
      throw CompileError("a contraction's left operand must be a strided view of a parameter");
    Buffer run = emit.at(at.kernel.bufferOf(source.tensor), offset - *stride * (position - firstPosition));
    if (zeros.pointer) {
      auto spatial = [](ArrayRef<Dim> all) { return all.drop_front().drop_back(); };
      Value inside = emit.isInside(spatial(index), spatial(shapeOf(p.left)));
      run = {emit.select(inside, run.pointer, zeros.pointer), run.element};
    }
    run = p.depth.constant() ? run : emit.unrelated(run);
    return {inWords ? asWords(run) : run, floorDiv(*stride, p.group)};
  }

  /// For rows that follow each other in memory: a tile's worth for each pass over the depth.
  void fetchAhead(Tile &tile, Dim inRun, const Index &tap) override {
    tile.ahead = {runAt(at.rowAt(inRun), tap, at.firstPosition(at.pass)).start};
    tile.aheadBytes = at.tileRows * p.group * typeOf(p.left).getElementBytes();
  }

private:
  const Tiling &at;
  Emitter &emit = at.emit;
  const StoredProduct &p = at.p;
  Buffer zeros; ///< A tap in a convolution's padding reads these.
};

/// A block's rows converted into scratch, with all their taps in a line. A thread keeps them for its next tasks on
/// those rows.
class Staged : public RowFeed {
public:
  explicit Staged(const Tiling &at) : at(at) {}

  void stage() override {
    emit.loop(0, at.rowsInBlock(), mostRows, [&](Dim row) {
      emit.loop(product(p.taps), [&](Dim tap) {
        Tile::Run run = storedRun(at.rowAt(at.block.firstTile * at.tileRows + row), indexAt(tap, p.taps));
        convert(run, startOf(row, tap * p.depth));
      });
    });
  }

  Tile::Run storedRun(Dim row, ArrayRef<Dim> tap) override { return source.storedRun(row, tap); }

  Dim rowPitch() const override { return pitch; }

  Tile::Run runAt(const Place &place) override {
    return {startOf(place.inRun - at.block.firstTile * at.tileRows, at.firstStep(at.pass) + place.inPass * p.depth)};
  }

private:
  Buffer startOf(Dim row, Dim step) { return asWords(emit.at(halves, (row * pitch + step) * 2)); }

  void convert(const Tile::Run &run, const Buffer &target) {
    Dim lanes = p.depth * source.lanesInStep();
    emit.vectorLoop(lanes, 0, ceilDiv(lanes, emit.width), /*copies=*/2, [&](Dim lane) {
      formula::Lanes converted = conversion.apply({&emit.b, emit.splat(emit.load(run.start, lane * run.stride))}, 0);
      emit.store({target.pointer, converted.element()}, lane, converted.value);
    });
  }

  const Tiling &at;
  Emitter &emit = at.emit;
  const StoredProduct &p = at.p;
  const Conversion &conversion = *at.method.ofRows;
  /// A line of padding keeps the rows of a tile in different sets of the cache.
  const Dim mostRows = at.mostTiles * at.tileRows, pitch = roundUp(p.steps(), kPanel) + kPanel;
  /// Each element is half of a converted step.
  Buffer halves = at.kernel.allocate(emit.b.getIntegerType(16 * conversion.members), mostRows * pitch * 2);
  InPlace source{at, p.depth};
};

} // namespace

std::unique_ptr<RowFeed> feedRows(const Tiling &at) {
  if (at.method.ofRows)
    return std::make_unique<Staged>(at);
  return std::make_unique<InPlace>(at, at.hasPatches() ? at.p.depth : at.passDepth);
}

} // namespace pliant::cpu
