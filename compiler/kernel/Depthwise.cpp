// The generator for convolutions with one channel in each group. Vectors run along the channels.
//
//   for each task: one line of output pixels
//     for each tile of pixels in it, with tests for padding only near the ends
//       for each vector of channels
//         for each line of taps that is not padding: load the input once, and use it for every pixel that it reaches
#include "compiler/kernel/Generators.h"
#include "compiler/kernel/Tile.h"

namespace pliant::kernel {
namespace {

class Depthwise {
public:
  explicit Depthwise(Kernel &kernel)
      : kernel(kernel), emit(kernel.emit), conv(cast<graph::ConvOp>(findAnchor(kernel.function))),
        element(elementOf(conv)), input(shapeOf(conv.getInput())), output(shapeOf(conv)),
        taps(shapeOf(conv.getFilter()).drop_back(2)), pixels(kernel.config.registerTile[0]),
        lineTaps(taps.back().constant().value_or(0)) {}

  Launch generate() {
    Dim width = output.end()[-2], channels = output.back();
    Dim tasks = kernel.forEachTask(output.drop_back(2), [&](const Index &line) {
      emit.loop(ceilDiv(width, pixels), [&](Dim tile) {
        Dim first = tile * pixels, last = first + pixels - 1;
        auto run = [&](bool clipped) {
          emit.vectorLoop(channels, 0, ceilDiv(channels, emit.width), 1,
                          [&](Dim channel) { multiply(line, first, channel, clipped); });
          return Values();
        };
        Dim margin = min(min(columnOf(first, 0), input.end()[-2] - 1 - columnOf(last, lineTaps - 1)), width - 1 - last);
        emit.branch(emit.isNonNegative(margin), [&] { return run(false); }, [&] { return run(true); });
      });
    });
    Dim elements = product(output);
    return {tasks, floorDiv(elements * product(taps), emit.width) + kernel.cyclesFor(elements)};
  }

private:
  Dim columnOf(Dim pixel, int64_t tap) {
    return pixel * conv.getStrides().back() + tap * conv.getDilations().back() - conv.getLow().back();
  }

  void multiply(const Index &line, Dim first, Dim channel, bool clipped) {
    Values zeros(pixels, emit.splat(emit.zero(element)));
    Values totals = emit.loopNest(taps.drop_back(), zeros, [&](const Index &tap, ValueRange before) {
      Index source = line;
      for (size_t axis = 0; axis < tap.size(); ++axis)
        source[axis + 1] =
            line[axis + 1] * conv.getStrides()[axis] + tap[axis] * conv.getDilations()[axis] - conv.getLow()[axis];
      return emit.branch(
          emit.isInside(source, input.drop_back(2)),
          [&] { return multiplyLine(source, tap, first, channel, clipped, before); }, [&] { return Values(before); });
    });
    for (auto [pixel, total] : llvm::enumerate(totals)) {
      Dim x = first + static_cast<int64_t>(pixel), width = output.end()[-2];
      emit.when(clipped ? emit.isNonNegative(width - 1 - x) : nullptr, [&] {
        Index index = line;
        index.append({emit.nameIndex(x, width), channel});
        kernel.finishFrom(conv, index, total);
      });
    }
  }

  Values multiplyLine(const Index &line, const Index &outerTaps, Dim first, Dim channel, bool clipped, Values totals) {
    std::unordered_map<Dim, Value> loaded;
    auto inputAt = [&](Dim column) {
      Index index = line;
      index.append({column, channel});
      if (!loaded.contains(column))
        loaded[column] = emit.splat(emit.branch(
            clipped ? emit.isInside(column, input.end()[-2]) : nullptr,
            [&] { return Values{kernel.element(conv.getInput(), index)}; },
            [&] { return Values{emit.zero(element)}; })[0]);
      return loaded[column];
    };
    for (int64_t pixel = 0; pixel < pixels; ++pixel)
      for (int64_t tap = 0; tap < lineTaps; ++tap) {
        Index index = outerTaps;
        index.append({tap, 0, channel});
        Value weight = emit.splat(kernel.element(conv.getFilter(), index));
        totals[pixel] = multiplyAdd(emit, element, inputAt(columnOf(first + pixel, tap)), weight, totals[pixel]);
      }
    return totals;
  }

  Kernel &kernel;
  Emitter &emit;
  graph::ConvOp conv;
  Type element;
  ArrayRef<Dim> input, output, taps;
  int64_t pixels, lineTaps;
};

} // namespace

bool isDepthwise(Operation *anchor) {
  constexpr int64_t kLongestUnrolledLine = 64;
  auto conv = llvm::dyn_cast_if_present<graph::ConvOp>(anchor);
  if (!conv)
    return false;
  ArrayRef<Dim> filter = shapeOf(conv.getFilter());
  auto groups = static_cast<int64_t>(conv.getGroups());
  auto line = filter.end()[-3].constant();
  return groups > 1 && filter.end()[-2] == 1 && filter.back() == groups && line > 0 && line <= kLongestUnrolledLine;
}

SmallVector<Variant> configureDepthwise(mlir::func::FuncOp function, const Target &target) {
  Value result = findAnchor(function)->getResult(0);
  // A quarter of the registers hold sums, or somewhat fewer if that divides the line better.
  int64_t most = target.vectorRegisters / 4, pixels = most;
  if (auto width = shapeOf(result).end()[-2].constant(); width > 0)
    pixels = llvm::divideCeilSigned(*width, llvm::divideCeilSigned(*width, most));
  return {{{{.registerTile = {pixels}}, {Generator::Depthwise, lanesOf(elementOf(result), target)}}}};
}

Launch generateDepthwise(Kernel &kernel) { return Depthwise(kernel).generate(); }

} // namespace pliant::kernel
