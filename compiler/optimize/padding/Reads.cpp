#include "compiler/optimize/padding/Reads.h"

#include "compiler/optimize/KeyRanges.h"
#include "compiler/optimize/padding/Grids.h"
#include "compiler/optimize/padding/Poolings.h"

namespace pliant::padding {

using graph::Function;

bool Pooled::passesNansOn() const {
  Operation *op = use->getOwner();
  return isa<graph::MatmulOp, graph::MapOp>(op) && !mapOf(op->getResult(0), Function::Select);
}

Reads::Reads(const Sequence &sequence) : sequence(sequence) {
  llvm::DenseMap<Operation *, mlir::OpOperand *> culprits;
  for (Operation *op = sequence.start->getBlock()->getTerminator(); op != sequence.start->getPrevNode();
       op = op->getPrevNode()) {
    if (op->getNumResults() != 1 || !sequence.heavy.contains(op->getResult(0)))
      continue;
    Value tensor = op->getResult(0);
    std::optional<SmallVector<Layout, 2>> common;
    size_t poolings = pooled.size();
    for (mlir::OpOperand &use : tensor.getUses()) {
      SmallVector<Layout, 2> own = layoutsReadBy(use);
      if (common)
        llvm::erase_if(own, [&](const Layout &layout) { return !llvm::is_contained(*common, layout); });
      common = own;
      if (own.empty()) {
        // An op that keeps positions apart only passes on what its own readers need.
        mlir::OpOperand *later = culprits.lookup(use.getOwner());
        culprits[op] = !sequence.layouts.contains(tensor) ? nullptr : later ? later : &use;
        denseUse = !denseUse && isPlainMatmul(op) ? culprits[op] : denseUse;
        pooled.truncate(poolings);
        break;
      }
    }
    if (common)
      sparse[tensor] = *common;
  }
}

ArrayRef<Layout> Reads::sparseLayoutsOf(Value tensor) const {
  auto found = sparse.find(tensor);
  return found == sparse.end() ? ArrayRef<Layout>() : found->second;
}

std::optional<Layout> Reads::liveQueriesOf(graph::AttentionOp attention) const {
  int64_t last = rankOf(attention) - 1;
  for (const Layout &layout : sparseLayoutsOf(attention))
    if (layout.grid() == sequence.grid && layout.position.axis == last - 1 && layout.row.axis != last)
      return layout;
  return std::nullopt;
}

SmallVector<Layout, 2> Reads::layoutsReadBy(mlir::OpOperand &use) {
  Operation *user = use.getOwner();
  SmallVector<Layout, 2> layouts;
  if (user->getBlock() != sequence.start->getBlock() || user->getNumResults() != 1)
    return layouts;
  if (auto attention = dyn_cast<graph::AttentionOp>(user)) {
    bool isScores = use.getOperandNumber() == 0;
    if (sequence.masked.contains(user) && use.getOperandNumber() < graph::AttentionOp::kFirstRangeOperand)
      layouts.push_back(isScores ? sequence.keysOf(attention) : sequence.layouts.at(use.get()));
    if (std::optional<Layout> queries = liveQueriesOf(attention); queries && isScores)
      layouts.push_back(*queries);
    return layouts;
  }
  // A batch that a broadcast may have made larger than the sequence's own is all live if it has: see `buildLive`.
  for (const Layout &after : sparseLayoutsOf(user->getResult(0)))
    if (std::optional<Layout> before = layoutBefore(use, after);
        before && (before->grid() == after.grid() || (!isa<graph::SliceOp>(user) && before->grid() == sequence.grid)))
      layouts.push_back(*before);
  if (std::optional<Layout> layout = sequence.layoutOf(use.get()); layout && !llvm::is_contained(layouts, *layout))
    if (Value grid = positionsPooledBy(use, *layout, sequence)) {
      pooled.push_back({&use, *layout, grid});
      layouts.push_back(*layout);
    }
  return layouts;
}

Value Reads::buildLive() const {
  MaskBuilder b(sequence.end);
  b.actFor(sequence.masked.front().first);
  Value live;
  auto add = [&](Value &to, Value grid) {
    if (!shapeOf(grid).equals(sequence.grid)) {
      Dim gap = abs(shapeOf(grid)[0] - sequence.grid[0]) + abs(shapeOf(grid)[1] - sequence.grid[1]);
      Value differs = b.broadcast(b.convert(b.dims(b.getI64Type(), {}, gap), b.getI1Type()), sequence.grid);
      grid = b.map(Function::Or, {b.pad(grid, b.full(b.getI1Type(), {}, 1), {0, 0}, sequence.grid), differs});
    }
    to = b.combine(Function::Or, to, grid);
  };
  for (const Pooled &each : pooled)
    add(live, ownPositions(b, each.grid, each.layout));
  for (const auto &[op, mask] : sequence.masked) {
    MaskBuilder own(op);
    Layout keys = sequence.keysOf(cast<graph::AttentionOp>(op));
    add(live, ownPositions(b, keptPositions(own, mask.visible, true, keys), keys));
  }

  // Every other query sees only what is live so far. One that is blind may see all of its row.
  Value more;
  for (const auto &[op, mask] : sequence.masked) {
    auto attention = cast<graph::AttentionOp>(op);
    Value isBlind = giveKeyRanges(attention, mask);
    std::optional<Layout> queries = liveQueriesOf(attention);
    MaskBuilder own(op);
    Layout byQuery = queries.value_or(Layout{.row = sequence.keysOf(attention).row});
    if (mask.outweighs) {
      Value blind = positionsWhere(own, isBlind, true, byQuery);
      add(more, wholeRows(b, queries ? b.apply(Function::And, {blind, live}) : blind, sequence.grid[1]));
    } else if (queries && !attention.getZeroNans() && llvm::any_of(pooled, std::mem_fn(&Pooled::passesNansOn))) {
      // It gives NaN, which the source's pooling keeps.
      add(more, positionsWhere(own, isBlind, true, byQuery));
    }
  }
  live = b.combine(Function::Or, live, more);
  computeBefore(live, sequence.start);
  return live;
}

} // namespace pliant::padding
