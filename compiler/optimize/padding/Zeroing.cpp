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

static std::optional<Layout> layoutOfOutput(Value output, const Sequence &sequence) {
  bool isHeavy = sequence.heavy.contains(output);
  if (!isHeavy && (!output.getDefiningOp() || !elementOf(output).isFloat()))
    return std::nullopt;
  if (std::optional<Layout> layout = sequence.layoutOf(output))
    return layout;
  // One that lies behind an op which mixes positions, such as a convolution, is known by its shape.
  if (!isHeavy || output.getDefiningOp()->isBeforeInBlock(sequence.start) || sequence.grid[1].constant() ||
      !shapeOf(output).take_front(2).equals(sequence.grid))
    return std::nullopt;
  return Layout{wholeAxis(output, 0), wholeAxis(output, 1)};
}

/// The positions that some query sees. Null if no mask has the sequence's shape.
static Value findKept(const Sequence &sequence) {
  Value kept;
  for (const auto &[op, mask] : sequence.masked) {
    MaskBuilder b(op);
    Layout keys = sequence.keysOf(cast<graph::AttentionOp>(op));
    Value own = ownPositions(b, keptPositions(b, mask.visible, true, keys), keys);
    if (shapeOf(own).equals(sequence.grid))
      kept = b.combine(Function::Or, kept, own);
  }
  return kept;
}

static void zeroOutputs(const Sequence &sequence, Value kept) {
  for (Operation &op : *sequence.start->getBlock())
    for (mlir::OpOperand &use : op.getOpOperands()) {
      Value x = use.get(), grid = kept;
      std::optional<Layout> layout = isa<mlir::func::ReturnOp>(op) ? layoutOfOutput(x, sequence)
                                     : findsWholeRange(&op)        ? sequence.layoutOf(x)
                                                                   : std::nullopt;
      if (!layout)
        continue;
      computeBefore(kept, &op);
      GraphBuilder b(x.getDefiningOp());
      b.setInsertionPoint(&op);
      if (layout->cached != 0)
        grid =
            b.pad(kept, b.full(b.getI1Type(), {}, 1), {0, layout->cached}, {sequence.grid[0], layout->position.extent});
      use.set(zeroOutside(b, grid, x, *layout));
    }
}

void zeroPadding(mlir::ModuleOp module) {
  bool hasMask = false;
  forEachSequence(mainOf(module), [&](Sequence &sequence) {
    if (Value kept = findKept(sequence)) {
      hasMask = true;
      zeroOutputs(sequence, kept);
    }
  });
  if (!hasMask)
    throw CompileError("--padding zero needs a mask, and none was found: no attention hides positions by the model's "
                       "inputs, outside branches and loops");
}

} // namespace pliant
