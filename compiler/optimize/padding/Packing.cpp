#include "compiler/optimize/padding/Packing.h"

#include "compiler/analysis/Positions.h"
#include "compiler/ir/Attributes.h"
#include "compiler/ir/Functions.h"
#include "compiler/optimize/KeyRanges.h"
#include "compiler/optimize/padding/Grids.h"

namespace pliant::padding {
namespace {

using graph::Function;

/// Whether the op reads an operand in the same way at every position, as it does weights.
bool isShared(mlir::OpOperand &operand, const Layout &layout) {
  Operation *op = operand.getOwner();
  auto isUsed = [&](int64_t axis) { return axis >= 0 && (axis == layout.row.axis || axis == layout.position.axis); };
  if (auto gather = dyn_cast<graph::GatherOp>(op))
    return operand.getOperandNumber() == 0 && llvm::none_of(gather.getSources(), isUsed);
  return operand.getOperandNumber() == 1 &&
         (isa<graph::PadOp>(op) || (isPlainMatmul(op) && !isUsed(rankOf(operand.get()) - 1)));
}

/// Whether a copy of the op, on packed operands, gives its packed result.
bool canPack(Operation *op, const Layout &layout) {
  auto fits = [&](mlir::OpOperand &operand) { return isShared(operand, layout) || layoutBefore(operand, layout); };
  return op && op->getNumOperands() > 0 && !isa<graph::AttentionOp>(op) && llvm::all_of(op->getOpOperands(), fits);
}

/// Attention computes these as it reads its operands, which saves a pass over memory.
bool suitsAttention(Operation *op) {
  auto map = dyn_cast<graph::MapOp>(op);
  return map ? !graph::isCostly(map.getFunction()) : isView(op) || isa<graph::ConcatOp>(op);
}

class Packer {
public:
  Packer(const Sequence &sequence, const Reads &reads, Value live, Dim count)
      : sequence(sequence), reads(reads), b(sequence.start), live(live), count(count) {
    b.actFor(sequence.masked.front().first);
    Type i64 = b.getI64Type();
    Dim all = product(sequence.grid);
    Value flat = b.reshape(live, all), ones = b.convert(flat, i64);
    Value upToHere = b.make<graph::ScanOp>(i64, all, graph::Combiner::Sum, ones, 0);
    graph::BindOp::create(b, b.reduce(graph::Combiner::Sum, ones, 0), ArrayRef(count))
        ->setDiscardableAttr(kPositionsAttr, b.getAttr<graph::DimsAttr>(ArrayRef(all)));
    slots = b.map(Function::Select, {flat, b.map(Function::Sub, {upToHere, ones}), b.like(ones, all)});
    slots = b.reshape(asIndex(slots), sequence.grid);
    Value offsets = b.make<graph::CompactOp>(i64, count, flat), length = b.like(offsets, sequence.grid[1]);
    rows = b.map(Function::Div, {offsets, length});
    positions = sequence.grid[0] == 1 ? offsets : b.map(Function::Rem, {offsets, length});
  }

  void run(const llvm::MapVector<Operation *, Layout> &ops) {
    for (auto [op, layout] : ops) {
      b.setInsertionPoint(op);
      packed(op->getResult(0), layout);
    }
    // Whatever else reads them now gets 0 at the dead positions.
    for (auto [op, layout] : ops) {
      Value tensor = op->getResult(0);
      auto isOutside = [&](mlir::OpOperand &use) { return !ops.contains(use.getOwner()); };
      b.setInsertionPoint(op);
      b.actFor(op);
      if (llvm::any_of(tensor.getUses(), isOutside))
        tensor.replaceUsesWithIf(unpack(packed(tensor, layout), shapeOf(tensor), layout), isOutside);
    }
    for (graph::AttentionOp attention : sequence.start->getBlock()->getOps<graph::AttentionOp>())
      if (std::optional<Layout> layout = reads.liveQueriesOf(attention))
        skipDeadQueries(attention, *layout);
    // What stays padded holds anything at a dead position, which may be a NaN.
    for (const Pooled &each : reads.pooled)
      if (Value x = each.use->get(); each.passesNansOn() && !movesPositions(behindViews(x).getDefiningOp())) {
        GraphBuilder own(each.use->getOwner());
        each.use->set(zeroOutside(own, each.grid, x, each.layout));
      }
  }

private:
  /// An unsigned index needs no test for counting from the end.
  Value asIndex(Value index) { return b.convert(index, b.getIntegerType(64, /*isSigned=*/false)); }

  Shape packedShape(Value tensor, const Layout &layout) const {
    Shape shape(shapeOf(tensor));
    if (layout.row)
      shape[layout.row.axis] = floorDiv(shape[layout.row.axis], layout.row.extent);
    shape[layout.position.axis] = floorDiv(shape[layout.position.axis], layout.position.extent) * count;
    return shape;
  }

  Value packed(Value tensor, const Layout &layout) {
    for (auto &[own, value] : made.lookup(tensor))
      if (own == layout)
        return value;
    // A heavy tensor that something reads whole is there anyway.
    Operation *op = tensor.getDefiningOp();
    bool isWorthIt =
        isView(op) || !sequence.heavy.contains(tensor) || llvm::is_contained(reads.sparseLayoutsOf(tensor), layout);
    Value value = isWorthIt && canPack(op, layout) ? packedCopy(op, layout) : pick(tensor, layout);
    made[tensor].emplace_back(layout, value);
    return value;
  }

  Value packedCopy(Operation *op, const Layout &layout) {
    Value result = op->getResult(0);
    SmallVector<Value> operands;
    for (mlir::OpOperand &operand : op->getOpOperands()) {
      std::optional<Layout> before = isShared(operand, layout) ? std::nullopt : layoutBefore(operand, layout);
      // A broadcast may read one number for each row, or one for them all.
      if (before && !before->position && before->row)
        return pick(result, layout);
      operands.push_back(!before || !before->position ? operand.get()
                         : isa<graph::GatherOp>(op)   ? packedForGather(operand, *before)
                                                      : packed(operand.get(), *before));
    }
    b.actFor(op);
    Shape shape = packedShape(result, layout);
    if (isa<graph::ReshapeOp>(op))
      return b.reshape(operands[0], shape);
    Operation *copy = b.clone(*op);
    copy->setOperands(operands);
    copy->getResult(0).setType(graph::TensorType::get(elementOf(result), shape));
    return b.adopt(copy);
  }

  /// A bad token id is a fault in the padding too. So all the indices first go through a gather of zeros.
  Value packedForGather(mlir::OpOperand &operand, const Layout &layout) {
    auto gather = cast<graph::GatherOp>(operand.getOwner());
    Value index = operand.get(), narrow = index;
    std::optional<Layout> own = layout;
    if (auto broadcast = index.getDefiningOp<graph::BroadcastOp>()) {
      narrow = broadcast.getInput();
      own = layoutBefore(broadcast.getInputMutable(), layout);
    }
    if (operand.getOperandNumber() == 0 || gather.getOrZero() || sequence.heavy.contains(index) || !own ||
        !own->position)
      return packed(index, layout);
    auto indexed = llvm::filter_to_vector(llvm::seq(rankOf(gather.getInput())),
                                          [&](int64_t axis) { return gather.getSources()[axis] < 0; });
    Dim size = shapeOf(gather.getInput())[indexed[operand.getOperandNumber() - 1]];
    b.actFor(gather);
    Type type = elementOf(narrow);
    Value zeros = b.make<graph::GatherOp>(type, shapeOf(narrow), b.full(type, size, 0), narrow, ArrayRef<int64_t>{-1});
    return b.broadcast(pick(b.map(Function::Add, {narrow, zeros}), *own), packedShape(index, layout));
  }

  /// Gathers the live positions of a padded tensor.
  Value pick(Value tensor, const Layout &layout) {
    if (Operation *op = tensor.getDefiningOp())
      b.actFor(op);
    Split split(shapeOf(tensor), layout);
    Shape shape = split.shape, line(shape.size(), 1);
    if (layout.row)
      shape[split.row] = 1;
    shape[split.position] = line[split.position] = count;
    SmallVector<int64_t> sources;
    SmallVector<Value> indices;
    for (int64_t axis : llvm::seq(std::ssize(shape))) {
      bool isRow = axis == split.row;
      sources.push_back(isRow || axis == split.position ? -1 : axis);
      if (sources.back() >= 0)
        continue;
      // An axis of another size may be one that a broadcast stretches.
      Value index = isRow ? rows : positions;
      if (split.shape[axis] != sequence.grid[isRow ? 0 : 1])
        index = b.map(Function::Min, {index, b.like(index, split.shape[axis] - 1)});
      indices.push_back(b.broadcast(b.reshape(index, line), shape));
    }
    return b.reshape(gather(b.reshape(tensor, split.shape), indices, sources), packedShape(tensor, layout));
  }

  Value unpack(Value tensor, ArrayRef<Dim> padded, const Layout &layout) {
    Split split(padded, layout);
    Shape shape;
    SmallVector<int64_t> sources;
    for (int64_t axis : llvm::seq(std::ssize(split.shape)))
      if (axis != split.row) {
        shape.push_back(axis == split.position ? count : split.shape[axis]);
        sources.push_back(axis == split.position ? -1 : axis);
      }
    Value index = b.reshape(spread(b, slots, padded, layout), split.shape);
    return b.reshape(gather(b.reshape(tensor, shape), index, sources), padded);
  }

  Value gather(Value input, mlir::ValueRange indices, ArrayRef<int64_t> sources) {
    return b.make<graph::GatherOp>(elementOf(input), shapeOf(indices[0]), input, indices, sources, /*or_zero=*/true);
  }

  void skipDeadQueries(graph::AttentionOp attention, const Layout &layout) const {
    MaskBuilder own(attention);
    if (!attention.getVisible())
      giveKeyRanges(attention, findMask(attention, SoftMasks::Stated)
                                   .value_or(Mask{own.full(own.getI1Type(), shapeOf(attention.getScores()), 1)}));
    Value end = attention.getEnd(), isLive = spread(own, live, shapeOf(end), layout);
    attention.getEndMutable().assign(own.map(Function::Select, {isLive, end, own.like(end, 0)}));
  }

  const Sequence &sequence;
  const Reads &reads;
  MaskBuilder b;
  Value live;
  Dim count;
  Value slots;           ///< For each padded position, its place in a packed tensor, or else one that is out of range.
  Value rows, positions; ///< For each packed one, where it comes from.
  llvm::DenseMap<Value, SmallVector<std::pair<Layout, Value>, 1>> made;
};

} // namespace

llvm::MapVector<Operation *, Layout> choosePacked(const Sequence &sequence, const Reads &reads) {
  auto isLinear = [&](Operation *op) { return isPlainMatmul(op) && !sequence.layouts.contains(op->getOperand(1)); };
  auto rest = llvm::make_range(sequence.start->getIterator(), sequence.start->getBlock()->end());
  llvm::DenseSet<Operation *> inAttention;
  for (Operation &op : llvm::reverse(rest))
    if (isa<graph::AttentionOp>(op) || (isa<graph::MatmulOp>(op) && !isLinear(&op)) ||
        (suitsAttention(&op) &&
         llvm::all_of(op.getUsers(), [&](Operation *user) { return inAttention.contains(user); })))
      inAttention.insert(&op);

  llvm::MapVector<Operation *, Layout> ops;
  auto isPacked = [&](Value operand) {
    auto attention = operand.getDefiningOp<graph::AttentionOp>();
    return attention ? reads.liveQueriesOf(attention).has_value() : ops.contains(operand.getDefiningOp());
  };
  for (Operation &op : rest)
    if (op.getNumResults() == 1 && !inAttention.contains(&op) &&
        (isLinear(&op) || llvm::any_of(op.getOperands(), isPacked)))
      for (const Layout &layout : reads.sparseLayoutsOf(op.getResult(0)))
        if (layout.grid() == sequence.grid && canPack(&op, layout))
          ops.try_emplace(&op, layout);

  // Even where outputs read every position, the last keys and values could be packed. That would not pay.
  int64_t balance = 0;
  for (Operation &op : rest)
    if (isLinear(&op) && sequence.layouts.contains(op.getResult(0)))
      balance += ops.contains(&op) ? 1 : -2;
  if (balance <= 0)
    ops.clear();
  return ops;
}

void pack(const Sequence &sequence, const Reads &reads, const llvm::MapVector<Operation *, Layout> &ops, Value live,
          Dim count) {
  Packer(sequence, reads, live, count).run(ops);
}

} // namespace pliant::padding
