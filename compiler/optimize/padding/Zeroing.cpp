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

static void zeroUse(mlir::OpOperand &use, const Layout &layout, Value kept) {
  computeBefore(kept, use.getOwner());
  GraphBuilder b(use.get().getDefiningOp());
  b.setInsertionPoint(use.getOwner());
  if (layout.cached != 0)
    kept = b.pad(kept, b.full(b.getI1Type(), {}, 1), {0, layout.cached}, {shapeOf(kept)[0], layout.position.extent});
  use.set(zeroOutside(b, kept, use.get(), layout));
}

/// An output may be any number of the positions, as the last ones that a run with a state asks for are.
static mlir::OpOperand &beforeCut(mlir::OpOperand &output, const Sequence &sequence) {
  auto slice = output.get().getDefiningOp<graph::SliceOp>();
  std::optional<Layout> whole = slice && slice->hasOneUse() ? sequence.layoutOf(slice.getInput()) : std::nullopt;
  return whole && !provablyLessEqual(shapeOf(slice)[whole->position.axis], 1) ? slice.getInputMutable() : output;
}

static void zeroOutputs(const Sequence &sequence, Value kept) {
  mlir::Block &block = *sequence.start->getBlock();
  for (Operation &op : block)
    if (std::optional<Layout> layout = findsWholeRange(&op) ? sequence.layoutOf(op.getOperand(0)) : std::nullopt)
      zeroUse(op.getOpOperand(0), *layout, kept);
  for (mlir::OpOperand &output : block.getTerminator()->getOpOperands()) {
    mlir::OpOperand &use = beforeCut(output, sequence);
    if (std::optional<Layout> layout = layoutOfOutput(use.get(), sequence))
      zeroUse(use, *layout, kept);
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
