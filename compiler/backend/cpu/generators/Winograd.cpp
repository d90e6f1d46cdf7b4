// The generator for 3x3 convolutions by Winograd's method. The output is cut into square patches, and each becomes one
// row of as many small matmuls as the transform has points.
//
//   for each task: a block of patches, and one register tile's output channels
//     transform the block's input, unless this thread's last task has
//     for each point: multiply the block by that point's panels
//     for each patch:
//       transform its products back
//       if that may have spoilt a pixel, compute the patch again by the plain formula
//       run the epilogue
//
// The transforms mix a whole patch, so each pixel's error goes with the patch's largest value, and an infinity or a NaN
// reaches pixels whose windows do not hold it. The second computation keeps those where they belong, and gives exactly
// 0 for a window of zeros. A byte product is exact, and needs none: see WinogradIntegers.h. Its channels go in pairs.
#include "compiler/backend/cpu/dot/Tile.h"
#include "compiler/backend/cpu/feed/Weights.h"
#include "compiler/backend/cpu/generators/Generators.h"
#include "compiler/backend/cpu/generators/TileMoves.h"
#include "compiler/backend/cpu/generators/WinogradIntegers.h"
#include "compiler/ir/Encoding.h"
#include "compiler/support/Error.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace pliant::cpu {
namespace {

using formula::Lanes;

Shape patchesOf(Value output, int64_t side) {
  ArrayRef<Dim> shape = shapeOf(output);
  return {shape[0], ceilDiv(shape[1], side), ceilDiv(shape[2], side)};
}

/// The steps of each point's sum.
Dim depthOf(graph::ConvOp conv) { return floorDiv(shapeOf(conv.getFilter())[2], isByteProduct(conv) ? 2 : 1); }

Dim cyclesWith(const Dot &dot, graph::ConvOp conv, int64_t side, int64_t width) {
  constexpr int64_t kTransformCyclesPerPoint = 4;
  Dim depth = depthOf(conv), vectors = ceilDiv(shapeOf(conv)[3], width);
  Dim perPoint = ceilDiv(depth * vectors * dot.time, 4) + (ceilDiv(depth, width) + vectors) * kTransformCyclesPerPoint;
  return product(patchesOf(conv, side)) * (side + 2) * (side + 2) * perPoint;
}

class Winograd {
public:
  explicit Winograd(Kernel &kernel)
      : kernel(kernel), emit(kernel.emit), conv(cast<graph::ConvOp>(findAnchor(kernel.function))),
        input(shapeOf(conv.getInput())), output(shapeOf(conv)), side(kernel.config.cacheTile[1]), span(side + 2),
        points(span * span), tileRows(kernel.config.registerTile[0]), tileVectors(kernel.config.registerTile[1]),
        tileColumns(tileVectors * emit.width), blockTiles(std::max<int64_t>(kernel.config.cacheTile[0] / tileRows, 1)),
        grid(patchesOf(conv, side)), patches(product(grid)), channels(depthOf(conv)), line(roundUp(channels, kPanel)),
        vectors(ceilDiv(output[3], emit.width)), columnBlocks(ceilDiv(vectors, tileVectors)),
        weights(kernel.bufferOf(packedParameter(kernel.function, kernel.info))) {
    if (!dot)
      throw CompileError("illegal compilation_info: at this vector width, " + kernel.target.name +
                         " has no instruction for Winograd's method on bytes");
    weights.element = elementOf(conv);
  }

  Launch generate() {
    Type element = elementOf(conv);
    Dim allTiles = ceilDiv(patches, tileRows), blocks = ceilDiv(allTiles, blockTiles);
    Dim mostPatches = min(allTiles, blockTiles) * tileRows;
    transformed = kernel.allocate(element, mostPatches * transformedStride());
    products = kernel.allocate(element, mostPatches * productStride());
    half = kernel.allocate(element, points * max(line + kPanel, tileColumns));
    pixels = kernel.allocate(element, side * side * tileColumns);
    zeros = kernel.allocateZeros(element, line);

    Dim tasks = kernel.forEachTask({blocks, columnBlocks}, [&](const Index &task) {
      Dim firstTile = floorDiv(task[0] * allTiles, blocks);
      first = emit.nameIndex(firstTile * tileRows, patches);
      count = emit.nameIndex(min(floorDiv((task[0] + 1) * allTiles, blocks) * tileRows, patches) - first,
                             blockTiles * tileRows + 1);
      columnBlock = task[1];
      kernel.prepareOnce(task[0], [&] { emit.loop(count, [&](Dim patch) { transformPatch(patch); }); });
      emit.loop(points, [&](Dim point) { multiply(point); });
      emit.loop(count, [&](Dim patch) {
        Index place = placeOf(patch);
        transformColumns(patch);
        if (isWhole)
          transformWholeRows(place);
        else
          emit.when(transformRows(place), [&] { computePlainly(place); });
        finishPatch(place);
      });
    });
    return {tasks, cyclesWith(*dot, conv, side, emit.width)};
  }

private:
  // A line of padding keeps the rows of a register tile in different sets of the cache.
  Dim transformedStride() const { return points * line + kPanel; }
  Dim productStride() const { return points * tileColumns + kPanel; }

  Index placeOf(Dim patch) {
    Index place = indexAt(emit.nameIndex(first + patch, patches), grid);
    for (auto [position, extent] : llvm::zip(place, grid))
      position = emit.nameIndex(position, extent);
    return place;
  }

  SmallVector<Lanes> loadLine(const Buffer &buffer, Dim offset, Dim stride) {
    return llvm::map_to_vector(llvm::seq(span),
                               [&](int64_t i) { return Lanes{&emit.b, emit.loadVector(buffer, offset + i * stride)}; });
  }

  void storeLine(const Buffer &buffer, Dim offset, Dim stride, ArrayRef<Lanes> values) {
    for (auto [i, lanes] : llvm::enumerate(values))
      emit.storeVector(buffer, offset + static_cast<int64_t>(i) * stride, lanes.value);
  }

  Lanes lanes(Value value) { return {&emit.b, value}; }
  Lanes splat(double number) { return lanes(emit.splat(emit.zero(elementOf(conv)))).constant(number); }
  Dim firstVector() const { return columnBlock * tileVectors; }
  Dim ownVectors() const { return min(vectors - firstVector(), tileVectors); }
  /// How many of a patch's rows (axis 1) or columns (axis 2) lie inside the output.
  Dim inside(const Index &place, int axis) const { return min(output[axis] - place[axis] * side, side); }

  /// The channels of one of the pixels that a patch reads.
  Buffer inputPixel(const Index &place, Dim y, Dim x) {
    Index index{place[0], place[1] * side + y - conv.getLow()[0], place[2] * side + x - conv.getLow()[1], 0};
    Buffer pixel = emit.at(kernel.bufferOf(conv.getInput()), offsetOf(index, input));
    return {emit.select(emit.isInside(index, input), pixel.pointer, zeros.pointer),
            isWhole ? emit.b.getI16Type() : pixel.element};
  }

  /// A lane of a byte product's input holds two bytes, which become two i16.
  Lanes loadChannels(const Buffer &pixel, Dim channel) {
    Lanes loaded = lanes(emit.splat(emit.load(pixel, channel)));
    return isWhole ? regroup(bytesOf(loaded).convert<mlir::arith::ExtUIOp>(emit.b.getI16Type()), elementOf(conv))
                   : loaded;
  }

  SmallVector<Lanes> transformLine(ArrayRef<Lanes> inputs) {
    auto as = [](Type element, ArrayRef<Lanes> all) {
      return llvm::map_to_vector(all, [&](Lanes each) { return regroup(each, element); });
    };
    return isWhole ? as(elementOf(conv), whole::transformInput(as(emit.b.getI16Type(), inputs)))
                   : transformInput(inputs);
  }

  /// Down the columns into `half`, and then along its rows.
  void transformPatch(Dim patch) {
    Index place = placeOf(patch);
    Dim width = emit.width, pitch = line + kPanel;
    emit.loop(span, [&](Dim x) {
      auto sources = llvm::map_to_vector(llvm::seq(span), [&](int64_t y) { return inputPixel(place, y, x); });
      emit.vectorLoop(channels, 0, ceilDiv(channels, width), /*copies=*/1, [&](Dim channel) {
        auto column = llvm::map_to_vector(sources, [&](const Buffer &pixel) { return loadChannels(pixel, channel); });
        storeLine(half, x * pitch + emit.currentVector() * width, span * pitch, transformLine(column));
      });
    });
    emit.loop(span, [&](Dim y) {
      emit.loop(ceilDiv(channels, width), [&](Dim vector) {
        storeLine(transformed, patch * transformedStride() + y * span * line + vector * width, line,
                  transformLine(loadLine(half, y * span * pitch + vector * width, pitch)));
      });
    });
  }

  Buffer panelAt(Dim vector, Dim point) {
    return emit.at(weights, panelOffset(vector, emit.width, points * channels) + point * channels * kPanel);
  }

  void multiply(Dim point) {
    Dim tiles = ceilDiv(count, tileRows);
    Dim nextVector = mod(columnBlock + floorDiv(point + 1, points), columnBlocks) * tileVectors;
    Tile tile{dot};
    SmallVector<Buffer> next;
    for (int64_t j = 0; j < tileVectors; ++j) {
      tile.columns.push_back(panelAt(min(firstVector() + j, vectors - 1), point));
      if (j * emit.width % kPanel == 0)
        next.push_back(panelAt(nextVector + j, mod(point + 1, points)));
    }
    emit.loop(0, tiles, blockTiles, [&](Dim number) {
      if (kernel.config.prefetch == Prefetch::Right)
        tile.fetchShare(emit, next, channels, number * tileRows, min(count - number * tileRows, tileRows), count);
      Buffer left = emit.at(transformed, number * tileRows * transformedStride() + point * line);
      Buffer sums = emit.at(products, number * tileRows * productStride() + point * tileColumns);
      forRowCount(emit, count - number * tileRows, patches, tileRows, [&](int64_t rows) {
        tile.rows.clear();
        for (int64_t row = 0; row < rows; ++row)
          tile.rows.push_back({emit.at(left, row * transformedStride())});
        Values totals =
            tile.multiply(kernel, channels, channels, Values(rows * tileVectors, emit.splat(emit.zero(left.element))));
        for (int64_t each = 0; each < rows * tileVectors; ++each)
          emit.storeVector(sums, each / tileVectors * productStride() + each % tileVectors * emit.width, totals[each]);
      });
    });
  }

  /// Of a patch's products, into `half`.
  void transformColumns(Dim patch) {
    Dim width = emit.width, pitch = span * tileColumns;
    emit.loop(span * tileVectors, [&](Dim vector) {
      SmallVector<Lanes> column = loadLine(products, patch * productStride() + vector * width, pitch);
      storeLine(half, vector * width, pitch, isWhole ? whole::transformOutput(column) : transformOutput(column));
    });
  }

  /// From `half` into `pixels`.
  void transformWholeRows(const Index &place) {
    emit.loop(0, inside(place, 1), side, [&](Dim y) {
      emit.loop(tileVectors, [&](Dim vector) {
        SmallVector<Lanes> row =
            whole::transformOutput(loadLine(half, y * span * tileColumns + vector * emit.width, tileColumns));
        for (Lanes &pixel : row)
          pixel = whole::unscale(pixel, side);
        storeLine(pixels, y * side * tileColumns + vector * emit.width, tileColumns, row);
      });
    });
  }

  /// The same for floats. Returns whether they are in doubt: one is not finite, or is tiny beside the others in every
  /// lane.
  Value transformRows(const Index &place) {
    constexpr double kTiny = 0x1p-12, kInfinity = std::numeric_limits<double>::infinity();
    Dim width = emit.width, pitch = span * tileColumns;
    Values start{splat(0).value, splat(kInfinity).value};
    Values sizes = emit.loop(0, inside(place, 1), side, start, [&](Dim y, ValueRange before) {
      Values own = emit.loop(0, tileVectors, tileVectors, Values(side, splat(0).value), [&](Dim vector, Values sums) {
        SmallVector<Lanes> row = transformOutput(loadLine(half, y * pitch + vector * width, tileColumns));
        storeLine(pixels, y * side * tileColumns + vector * width, tileColumns, row);
        for (auto [sum, pixel] : llvm::zip_equal(sums, row))
          sum = (lanes(sum) + abs(pixel)).value;
        return sums;
      });
      Lanes all = lanes(before[0]), least = lanes(before[1]);
      for (int64_t x = 0; x < side; ++x) {
        all = all + lanes(own[x]);
        least = atMost(least, lanes(emit.select(emit.isNonNegative(inside(place, 2) - 1 - x), own[x], own[0])));
      }
      return Values{all.value, least.value};
    });
    Lanes all = lanes(sizes[0]), least = lanes(sizes[1]);
    auto inEveryLane = [&](Lanes condition) {
      return lanes(mlir::vector::ReductionOp::create(emit.b, mlir::vector::CombiningKind::AND, condition.value));
    };
    Lanes isUneven = inEveryLane(least <= all * kTiny) & (inEveryLane(equal(all, 0)) ^ 1);
    return (isUneven | (inEveryLane(all < kInfinity) ^ 1)).value;
  }

  /// Into `pixels`. The artifact may hold only the transformed filter, so the taps are worked out from that.
  void computePlainly(const Index &place) {
    emit.loopNest({span, span}, {}, [&](const Index &at, ValueRange) {
      Buffer source = inputPixel(place, at[0], at[1]);
      emit.loop(channels, [&](Dim channel) {
        emit.store(half, channel * points + at[0] * span + at[1], emit.load(source, channel));
      });
      return Values();
    });
    emit.loopNest({inside(place, 1), tileVectors}, {}, [&](const Index &at, ValueRange) {
      Buffer panel = panelAt(min(firstVector() + at[1], vectors - 1), 0);
      Values row = emit.loop(0, channels, channels, Values(side, splat(0).value), [&](Dim channel, Values sums) {
        for (int64_t dy = 0; dy < 3; ++dy) {
          SmallVector<Lanes> taps = recoverTaps(side, [&](int64_t x) {
            return recoverTaps(side, [&](int64_t y) {
              return lanes(emit.loadVector(panel, ((y * span + x) * channels + channel) * kPanel));
            })[dy];
          });
          for (auto [x, sum] : llvm::enumerate(sums))
            for (auto [dx, tap] : llvm::enumerate(taps)) {
              Dim offset = channel * points + (at[0] + dy) * span + static_cast<int64_t>(x + dx);
              sum = fma(tap, lanes(emit.splat(emit.load(half, offset))), lanes(sum)).value;
            }
        }
        return sums;
      });
      storeLine(pixels, at[0] * side * tileColumns + at[1] * emit.width, tileColumns,
                llvm::map_to_vector(row, [&](Value value) { return lanes(value); }));
      return Values();
    });
  }

  void finishPatch(const Index &place) {
    emit.loop(0, inside(place, 1), side, [&](Dim y) {
      Dim row = emit.nameIndex(place[1] * side + y, output[1]);
      emit.loop(0, ownVectors(), tileVectors, [&](Dim vector) {
        emit.atVector(output[3], firstVector() + vector, true, [&](Dim channel) {
          for (int64_t x = 0; x < side; ++x) {
            Dim column = place[2] * side + x;
            emit.when(emit.isNonNegative(output[2] - 1 - column), [&] {
              kernel.finishFrom(conv, {place[0], row, emit.nameIndex(column, output[2]), channel},
                                emit.loadVector(pixels, (y * side + x) * tileColumns + vector * emit.width));
            });
          }
          return Values();
        });
      });
    });
  }

  Kernel &kernel;
  Emitter &emit;
  graph::ConvOp conv;
  const bool isWhole = isByteProduct(conv);
  const Dot *dot = winogradDot(conv, kernel.target, emit.width);
  ArrayRef<Dim> input, output;
  int64_t side, span, points, tileRows, tileVectors, tileColumns, blockTiles;
  Shape grid;
  Dim patches, channels, line, vectors, columnBlocks;
  Buffer weights, transformed, products, half, pixels, zeros;

  // The task at hand.
  Dim first, count, columnBlock;
};

bool matchesWinograd(mlir::func::FuncOp function) {
  auto conv = llvm::dyn_cast_if_present<graph::ConvOp>(findAnchor(function));
  return conv && canPackAhead(function) && suitsWinograd(conv) && !findStencilAfterConv(function);
}

void offerWinograd(Moves &moves, mlir::func::FuncOp function, const Target &target) {
  auto conv = cast<graph::ConvOp>(findAnchor(function));
  const LoweringConfig &config = moves.from.lowering;
  int64_t patches = moves.sizeOf(product(patchesOf(conv, config.cacheTile[1])));
  offerTiles(moves, patches, moves.sizeOf(shapeOf(conv)[3]), target);
  moves.scaleCacheTile("patches", 0, config.registerTile[0], {1, 512}, patches);
  moves.vary("prefetch", &LoweringConfig::prefetch, {Prefetch::None, Prefetch::Right});
}

Launch generateWinograd(Kernel &kernel) { return Winograd(kernel).generate(); }

} // namespace

// Only chooseConvolutionAlgorithms picks it, by weighing it against the direct method.
const Generator kWinograd{
    .matches = matchesWinograd, .offer = offerWinograd, .prepare = packAhead, .emit = emitWith<generateWinograd>};

const Dot *winogradDot(graph::ConvOp conv, const Target &target, int64_t width) {
  Format format = isByteProduct(conv) ? Format::I16 : Format::Own;
  for (const Dot *dot : allDots())
    if (dot->left == format && dot->right == format && dot->availability.includes(target, width))
      return dot;
  return nullptr;
}

Dim winogradCycles(graph::ConvOp conv, int64_t side, const Target &target) {
  int64_t width = lanesOf(elementOf(conv), target);
  return cyclesWith(*winogradDot(conv, target, width), conv, side, width);
}

CompilationInfo configureWinograd(mlir::func::FuncOp function, int64_t side, const Target &target) {
  auto conv = cast<graph::ConvOp>(findAnchor(function));
  int64_t width = lanesOf(elementOf(conv), target);
  TileShape tile = chooseTile(shapeOf(conv)[3], width, target);
  // A block's transformed input and products share half of L2, if that leaves enough rows to pay for the weights.
  int64_t pointsBytes = (side + 2) * (side + 2) * 4, channels = *depthOf(conv).constant();
  int64_t patchBytes = pointsBytes * (channels + tile.vectors * width);
  int64_t patches = std::clamp<int64_t>(target.l2Bytes / 2 / patchBytes, 36, 96) / tile.rows * tile.rows;
  // Weights that can stay in L2 need no paying for, and a small block does not push them out.
  bool stays = provablyLessEqual(pointsBytes * channels * shapeOf(conv)[3], target.l2Bytes * 2 / 3);
  return {{.registerTile = {tile.rows, tile.vectors},
           .cacheTile = {stays ? tile.rows : patches, side},
           .packing = Packing::Constant,
           .prefetch = Prefetch::Right},
          {GeneratorId::Winograd, width}};
}

} // namespace pliant::cpu
