#include "compiler/optimize/padding/Sequence.h"

#include "compiler/optimize/padding/Grids.h"
#include "compiler/rewrite/Cleanup.h"

namespace pliant::padding {
namespace {

using Placed = std::pair<Value, Layout>;

/// The linear layer that makes an attention's values. Its matrix has a row for each position of each row of the batch,
/// which tells the batch from the heads.
std::optional<Placed> findProjection(graph::AttentionOp attention) {
  Value values = attention.getValues();
  llvm::DenseSet<Value> seen;
  for (SmallVector<Placed> pending{{values, {.position = wholeAxis(values, rankOf(values) - 2)}}}; !pending.empty();) {
    auto [tensor, layout] = pending.pop_back_val();
    Operation *op = tensor.getDefiningOp();
    Factor keys = layout.position;
    if (!op || !keys || !seen.insert(tensor).second)
      continue;
    if (int64_t axis = keys.axis; isPlainMatmul(op) && axis == rankOf(tensor) - 2) {
      Dim rows = floorDiv(shapeOf(tensor)[axis], keys.extent), outer = keys.outer;
      if (outer != 1 && outer != rows)
        continue;
      if (rows != 1)
        layout.row = {axis, outer == 1 ? keys.extent : 1, rows};
      return Placed{tensor, layout};
    }
    for (mlir::OpOperand &operand : op->getOpOperands())
      if (cacheBefore(operand, keys.axis))
        pending.emplace_back(operand.get(), Layout{.position = wholeAxis(operand.get(), keys.axis)});
      else if (std::optional<Layout> before = layoutBefore(operand, layout);
               before && before->position.extent == keys.extent)
        pending.emplace_back(operand.get(), *before);
  }
  return std::nullopt;
}

/// Follows queries through attention, and not keys. What is broadcast may serve other sequences too.
void spreadLayouts(Sequence &sequence, const Placed &seed) {
  SmallVector<Placed> pending{seed};
  auto follow = [&](mlir::OpOperand &use, Value to, const Layout &from, std::optional<Layout> layout) {
    Operation *op = use.getOwner();
    bool isKeys = isa<graph::MatmulOp>(op) && use.getOperandNumber() == 1;
    if (layout && !isKeys && (layout->grid() == from.grid() || !isa<graph::SliceOp>(op)))
      pending.emplace_back(to, *layout);
  };
  while (!pending.empty()) {
    auto [tensor, layout] = pending.pop_back_val();
    if (!sequence.layouts.try_emplace(tensor, layout).second)
      continue;
    if (Operation *op = tensor.getDefiningOp(); op && !isa<graph::BroadcastOp>(op))
      for (mlir::OpOperand &operand : op->getOpOperands())
        follow(operand, operand.get(), layout, layoutBefore(operand, layout));
    for (mlir::OpOperand &use : tensor.getUses())
      if (Operation *user = use.getOwner(); user->getNumResults() == 1 && user->getBlock() == tensor.getParentBlock())
        follow(use, user->getResult(0), layout, layoutAfter(use, layout));
  }
}

void findHeavyValues(Sequence &sequence, mlir::Block &block) {
  for (Operation &op : block) {
    bool makesProduct = op.getNumResults() == 1 && isProduct(op.getResult(0));
    if (!sequence.start && makesProduct && sequence.layouts.contains(op.getResult(0)))
      sequence.start = &op;
    bool readsHeavy = llvm::any_of(op.getOperands(), [&](Value operand) { return sequence.heavy.contains(operand); });
    bool canMove = isa<graph::BindOp>(op) ? !readsHeavy : isa<graph::CheckOp>(op) || mlir::isPure(&op);
    if (sequence.start && !sequence.end && (!canMove || &op == block.getTerminator()))
      sequence.end = &op;
    if (makesProduct || readsHeavy || (sequence.start && op.getNumRegions() > 0))
      sequence.heavy.insert_range(op.getResults());
  }
}

void findMasks(Sequence &sequence, ArrayRef<graph::AttentionOp> attentions) {
  for (graph::AttentionOp attention : attentions) {
    std::optional<Mask> mask = findMask(attention, SoftMasks::All);
    if (!mask || !sequence.isEarly(mask->visible, attention))
      continue;
    MaskBuilder b(attention);
    if (Value kept = keptPositions(b, mask->visible, true, sequence.keysOf(attention))) {
      sequence.masked[attention] = *mask;
      sequence.maskInputs.insert_range(*inputsBehind(kept));
    }
  }
}

} // namespace

std::optional<Layout> Sequence::layoutOf(Value tensor) const {
  auto found = layouts.find(tensor);
  return found == layouts.end() ? std::nullopt : std::optional(found->second);
}

Layout Sequence::keysOf(graph::AttentionOp attention) const {
  const Layout &values = layouts.at(attention.getValues());
  return {values.row, wholeAxis(attention.getScores(), rankOf(attention) - 1), values.cached};
}

void forEachSequence(mlir::func::FuncOp main, llvm::function_ref<void(Sequence &)> visit) {
  auto left = llvm::to_vector(main.getOps<graph::AttentionOp>());
  while (!left.empty()) {
    // The first layer's batch may yet be broadcast with the mask's, so the last one has the sizes that most share.
    std::optional<Placed> seed = findProjection(left.back());
    if (!seed) {
      left.pop_back();
      continue;
    }
    Sequence sequence;
    sequence.grid = seed->second.grid();
    spreadLayouts(sequence, *seed);
    auto attendsIt = [&](graph::AttentionOp attention) {
      std::optional<Layout> layout = sequence.layoutOf(attention.getValues());
      int64_t keyAxis = rankOf(attention) - 2;
      return layout && layout->position == wholeAxis(attention.getValues(), keyAxis) && layout->row.axis < keyAxis;
    };
    auto own = llvm::filter_to_vector(left, attendsIt);
    left.pop_back();
    llvm::erase_if(left, attendsIt);
    findHeavyValues(sequence, main.front());
    findMasks(sequence, own);
    if (!sequence.masked.empty())
      visit(sequence);
    eraseDeadOps(main);
  }
}

bool isPlainMatmul(Operation *op) {
  return isa<graph::MatmulOp>(op) && product(shapeOf(op->getResult(0)).drop_back(2)) == 1;
}

void computeBefore(Value value, Operation *place) {
  Operation *last = value.getDefiningOp();
  if (!last || last->isBeforeInBlock(place))
    return;
  llvm::DenseSet<Operation *> needed{last};
  SmallVector<Operation *> moved;
  for (Operation *op = last; op != place; op = op->getPrevNode())
    if (needed.contains(op) || !mlir::isPure(op)) {
      moved.push_back(op);
      for (Value operand : op->getOperands())
        needed.insert(operand.getDefiningOp());
    }
  for (Operation *op : llvm::reverse(moved))
    op->moveBefore(place);
}

} // namespace pliant::padding
