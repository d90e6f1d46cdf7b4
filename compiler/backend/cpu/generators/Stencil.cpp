#include "compiler/backend/cpu/generators/Stencil.h"

#include "compiler/analysis/Bytes.h"
#include "compiler/backend/cpu/dot/Tile.h"
#include "compiler/backend/cpu/emit/Arithmetic.h"
#include "compiler/backend/cpu/emit/Sums.h"

namespace pliant::cpu {
namespace {

class Line {
public:
  Line(Kernel &kernel, const Stencil &stencil, const Index &line, int64_t pixels)
      : kernel(kernel), emit(kernel.emit), stencil(stencil), line(line), window(dyn_cast<graph::WindowOp>(stencil.op)),
        element(elementOf(stencil.output())), input(shapeOf(stencil.input())),
        width(shapeOf(stencil.output()).end()[-2]), last(stencil.taps.size() - 1), pixels(pixels) {}

  void compute() {
    // The first tile, and the last if the width is known, have their tests settled at compile time.
    Dim tiles = ceilDiv(width, pixels);
    bool peels = tiles.constant() > 0;
    if (peels)
      tile(0, true);
    emit.loop(peels, tiles - peels, tiles, [&](Dim number) {
      Dim first = number * pixels, end = first + pixels - 1;
      auto margin = [&](Dim from, Dim to) {
        return min(
            min(stencil.source(last, from, 0), input.end()[-2] - 1 - stencil.source(last, to, stencil.taps.back() - 1)),
            width - 1 - to);
      };
      bool inside = peels && provablyLessEqual(0, margin(pixels, (tiles - 1) * pixels - 1));
      Value isClear = inside ? nullptr : emit.isNonNegative(margin(first, end));
      emit.when(isClear, [&] { tile(first, false); }, [&] { tile(first, true); });
    });
    if (tiles.constant() > 1)
      tile((tiles - 1) * pixels, true);
  }

private:
  Value identity() {
    return emit.splat(window ? emitIdentity(emit.b, window.getCombiner(), element) : emit.zero(element));
  }

  void tile(Dim first, bool clipped) {
    emit.vectorLoop(input.back(), 0, ceilDiv(input.back(), emit.width), 1, [&](Dim channel) {
      Shape outerTaps(ArrayRef(stencil.taps).drop_back());
      auto addLine = [&](const Index &tap, ValueRange before) {
        Index source = line;
        for (size_t axis = 0; axis < last; ++axis)
          source[axis + 1] = stencil.source(axis, line[axis + 1], tap[axis]);
        return emit.branch(
            emit.isInside(source, input.drop_back(2)),
            [&] { return addTaps(source, tap, first, channel, clipped, before); }, [&] { return Values(before); });
      };
      Values totals(pixels, identity());
      totals = !window || window.getCombiner() == graph::Combiner::Sum ? sumNest(emit, outerTaps, totals, addLine)
                                                                       : emit.loopNest(outerTaps, totals, addLine);
      for (auto [pixel, total] : llvm::enumerate(totals)) {
        Dim x = first + static_cast<int64_t>(pixel);
        emit.when(clipped ? emit.isNonNegative(width - 1 - x) : nullptr, [&] {
          Index index = line;
          index.append({emit.nameIndex(x, width), channel});
          kernel.finishFrom(stencil.output(), index, total);
        });
      }
    });
  }

  Values addTaps(const Index &source, const Index &outerTaps, Dim first, Dim channel, bool clipped, Values totals) {
    std::unordered_map<Dim, Value> loaded;
    auto inputAt = [&](Dim column) {
      Index index = source;
      index.append({column, channel});
      if (!loaded.contains(column))
        loaded[column] = emit.branch(
            clipped ? emit.isInside(column, input.end()[-2]) : nullptr,
            [&] { return Values{emit.splat(kernel.element(stencil.input(), index))}; },
            [&] { return Values{identity()}; })[0];
      return loaded[column];
    };
    for (int64_t pixel = 0; pixel < pixels; ++pixel)
      for (int64_t tap = 0; tap < stencil.taps.back(); ++tap) {
        Value x = inputAt(stencil.source(last, first + pixel, tap)), &total = totals[pixel];
        Index index = outerTaps;
        index.append({tap, 0, channel});
        total = window ? emitCombine(emit.b, window.getCombiner(), element, {total, x})
                       : multiplyAdd(emit, x, emit.splat(kernel.element(stencil.op->getOperand(1), index)), total);
      }
    return totals;
  }

  Kernel &kernel;
  Emitter &emit;
  const Stencil &stencil;
  const Index &line;
  graph::WindowOp window; ///< Null for a convolution.
  Type element;
  ArrayRef<Dim> input;
  Dim width;
  size_t last;
  int64_t pixels;
};

} // namespace

void computeLine(Kernel &kernel, const Stencil &stencil, const Index &line, int64_t tilePixels) {
  Line(kernel, stencil, line, tilePixels).compute();
}

Dim cyclesOf(const Kernel &kernel, const Stencil &stencil) {
  Dim elements = typeOf(stencil.output()).getNumElements();
  return floorDiv(elements * product(Shape(ArrayRef(stencil.taps))), kernel.emit.width) + kernel.cyclesFor(elements);
}

int64_t choosePixels(const Stencil &stencil, int64_t vectorRegisters) {
  // A quarter of the registers hold sums, or somewhat fewer if that divides the line better. Bytes are widened again
  // where tiles overlap, so theirs are never short.
  constexpr int64_t kPixelsOfBytes = 8;
  int64_t most = isWidenedBytes(stencil.input()) ? kPixelsOfBytes : vectorRegisters / 4;
  std::optional<int64_t> width = shapeOf(stencil.output()).end()[-2].constant();
  return width > 0 ? llvm::divideCeilSigned(*width, llvm::divideCeilSigned(*width, most)) : most;
}

void offerPixels(Moves &moves, const Stencil &stencil, int64_t vectorRegisters) {
  int64_t width = std::max<int64_t>(moves.sizeOf(shapeOf(stencil.output()).end()[-2]), 1);
  for (int64_t most : {vectorRegisters / 2, vectorRegisters / 4, vectorRegisters / 8}) {
    CompilationInfo to = moves.from;
    int64_t pixels = to.lowering.registerTile.back() =
        llvm::divideCeilSigned(width, llvm::divideCeilSigned(width, most));
    moves.offer("pixels " + std::to_string(pixels), to);
  }
}

} // namespace pliant::cpu
