#include "compiler/ir/Source.h"
#include "compiler/optimize/padding/Grids.h"
#include "compiler/optimize/padding/Padding.h"
#include "compiler/optimize/padding/Sequence.h"
#include "compiler/support/Error.h"

namespace pliant {

using namespace padding;
using graph::Function;

/// Whether it is the step of a dynamic quantisation that goes from each position's range to the whole tensor's. The
/// importer finds both ends as the greatest of -x and x, and a range always holds 0.
static bool findsWholeRange(Operation *op) {
  auto greatestOf = [](Operation *each, int64_t axis) {
    auto reduce = llvm::dyn_cast_if_present<graph::ReduceOp>(each);
    bool fits = reduce && reduce.getCombiner() == graph::Combiner::Max && reduce.getAxes() == ArrayRef(axis);
    return fits ? reduce.getInput() : Value();
  };
  Value ranges = greatestOf(op, 0);
  Value signs = operandOfMap(ranges ? greatestOf(ranges.getDefiningOp(), 2) : nullptr, Function::Mul, 1);
  mlir::DenseElementsAttr numbers = signs ? denseOf(behindViews(signs)) : nullptr;
  return numbers && numbers.getElementType().isF32() && llvm::equal(numbers.getValues<float>(), std::array{-1.F, 1.F});
}

/// An output that lies behind an op which mixes positions, such as a convolution, is known by its shape.
static std::optional<Layout> layoutOfOutput(Value output, const Sequence &sequence) {
  if (!sequence.heavy.contains(output) || output.getDefiningOp()->isBeforeInBlock(sequence.start))
    return std::nullopt;
  if (std::optional<Layout> layout = sequence.layoutOf(output))
    return layout;
  if (sequence.grid[1].constant() || !shapeOf(output).take_front(2).equals(sequence.grid))
    return std::nullopt;
  return Layout{wholeAxis(output, 0), wholeAxis(output, 1)};
}

static void zeroSequence(const Sequence &sequence) {
  Value kept;
  for (const auto &[op, mask] : sequence.masked) {
    MaskBuilder b(op);
    if (Layout keys = sequence.keysOf(cast<graph::AttentionOp>(op)); keys.grid() == sequence.grid)
      kept = b.combine(Function::Or, kept, keptPositions(b, mask.visible, true, keys));
  }
  for (Operation &op : *sequence.start->getBlock())
    for (mlir::OpOperand &use : op.getOpOperands()) {
      Value x = use.get();
      std::optional<Layout> layout = isa<mlir::func::ReturnOp>(op) ? layoutOfOutput(x, sequence)
                                     : findsWholeRange(&op)        ? sequence.layoutOf(x)
                                                                   : std::nullopt;
      if (!layout || !kept)
        continue;
      computeBefore(kept, &op);
      GraphBuilder b(x.getDefiningOp());
      b.setInsertionPoint(&op);
      Value isKept = spread(b, b.broadcast(kept, layout->grid()), shapeOf(x), *layout);
      use.set(b.map(Function::Select, {isKept, x, b.full(elementOf(x), shapeOf(x), 0)}));
    }
}

void zeroPadding(mlir::ModuleOp module) {
  bool hasMask = false;
  forEachSequence(mainOf(module), [&](Sequence &sequence) {
    hasMask = true;
    zeroSequence(sequence);
  });
  if (!hasMask)
    throw CompileError("--padding zero needs a mask, and none was found: no attention hides positions by the model's "
                       "inputs, outside branches and loops and without a cache");
}

} // namespace pliant
