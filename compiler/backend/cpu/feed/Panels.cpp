#include "compiler/backend/cpu/feed/Panels.h"

#include "compiler/analysis/Access.h"
#include "compiler/backend/cpu/feed/Weights.h"

namespace pliant::cpu {

Buffer packedWeights(Kernel &kernel, const StoredProduct &product) {
  Value packed = packedParameter(kernel.function, kernel.info);
  Buffer weights = product.group > 1 ? kernel.wordsOf(packed) : kernel.bufferOf(packed);
  if (product.rightFormat == Format::F16)
    weights.element = product.half;
  return weights;
}

bool runsAlongSteps(const StoredProduct &product) {
  if (isa<graph::ConvOp>(product.op) || product.weights.getDefiningOp<graph::UnpackOp>())
    return false;
  Index index = loopIndex(shapeOf(product.right));
  Dim step = index.end()[-2], column = index.back();
  for (auto &[tensor, accesses] : collectAccesses({product.right, index}))
    for (const Access &access : accesses)
      if (Dim offset = offsetOf(access.index, shapeOf(tensor));
          isa<mlir::BlockArgument>(tensor) && offset.coefficientOf(step) == Dim(1) && offset.uses(column))
        return true;
  return false;
}

void packBlock(Kernel &kernel, const StoredProduct &product, ArrayRef<Dim> batchIndex, const Block &block,
               const Buffer &panels, Dim capacity) {
  Emitter &emit = kernel.emit;
  int64_t width = emit.width;
  auto read = [&](Dim step, Dim column) {
    auto member = [&](int64_t number) {
      return emit.splat(kernel.element(product.right, product.rightIndex(batchIndex, step, column, number)));
    };
    if (product.group == 1)
      return Values{member(0)};
    auto byte = [&](unsigned number) {
      return formula::Lanes{&emit.b, member(number)}.convert<mlir::arith::ExtUIOp>(panels.element) << (8 * number);
    };
    return Values{(byte(0) | byte(1) | byte(2) | byte(3)).value};
  };
  auto write = [&](Dim vector, Dim step, Value value) {
    emit.storeVector(panels, panelOffset(vector, width, capacity) + step * kPanel, value);
  };

  if (!runsAlongSteps(product)) {
    // A block's rows are short and far apart, which the CPU's own prefetcher does not follow.
    constexpr int64_t kStepsAhead = 16;
    emit.loop(block.steps, [&](Dim step) {
      Dim source = emit.nameIndex(block.firstStep + step, product.steps());
      emit.loop(block.vectors, [&](Dim vector) {
        kernel.prefetch(product.right,
                        product.rightIndex(batchIndex, source + kStepsAhead, (block.firstVector + vector) * width));
        auto readColumns = [&](Dim column) { return read(source, column); };
        write(vector, step, emit.atVector(product.columns, block.firstVector + vector, true, readColumns)[0]);
      });
    });
    return;
  }
  emit.loop(block.vectors, [&](Dim vector) {
    emit.loop(ceilDiv(block.steps, width), [&](Dim square) {
      Values lines;
      for (int64_t lane = 0; lane < width; ++lane) {
        Dim column =
            emit.nameIndex(min((block.firstVector + vector) * width + lane, product.columns - 1), product.columns);
        auto readSteps = [&](Dim step) { return read(step, column); };
        lines.push_back(emit.atVector(product.steps(), floorDiv(block.firstStep, width) + square, true, readSteps)[0]);
      }
      for (auto [step, line] : llvm::enumerate(emit.transposeSquare(lines)))
        write(vector, square * width + static_cast<int64_t>(step), line);
    });
  });
}

} // namespace pliant::cpu
