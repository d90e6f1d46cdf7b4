#include "compiler/optimize/padding/Poolings.h"

#include "compiler/optimize/padding/Grids.h"

#include "llvm/ADT/TypeSwitch.h"

namespace pliant::padding {
namespace {

using graph::Function;

class Pooling {
public:
  Pooling(mlir::OpOperand &use, const Layout &layout, const Sequence &sequence)
      : op(use.getOwner()), number(use.getOperandNumber()), layout(layout), sequence(sequence), b(op) {}

  /// A mean multiplies by the mask. A maximum chooses by it, or adds a large negative number.
  Value read(graph::MapOp map) {
    Value other = map.getInputs()[number == 0 ? map.getInputs().size() - 1 : 0];
    switch (map.getFunction()) {
    case Function::Mul:
      return kept(other, true, layout);
    case Function::Select:
      return number > 0 ? kept(other, number == 1, layout) : nullptr;
    case Function::Add:
      return readLowered(other);
    case Function::Sub:
      return number == 0 ? readLowered(b.apply(Function::Neg, other)) : nullptr;
    default:
      return {};
    }
  }

  /// A sum over the positions, with the mask for weights.
  Value read(graph::MatmulOp matmul) {
    int64_t last = rankOf(matmul) - 1, own = number == 0 ? last : last - 1;
    if (layout.position.axis != own || layout.row.axis >= last - 1)
      return {};
    Layout weights = layout;
    weights.position.axis = number == 0 ? last - 1 : last;
    return kept(matmul.getOperand(1 - number), true, weights);
  }

  /// The first positions, or the last.
  Value read(graph::SliceOp slice) {
    int64_t axis = layout.position.axis;
    Dim length = shapeOf(slice.getInput())[axis], size = shapeOf(slice)[axis];
    // Any slice would be right, but one that takes most positions gains nothing.
    auto typical = [&](Dim dim) {
      constexpr int64_t kTypicalLength = 512;
      return dim.substitute([&](Dim leaf) { return Dim(length.uses(leaf) ? kTypicalLength : 1); });
    };
    if (length != layout.position.extent || slice.getSteps()[axis] != 1 ||
        !provablyLessEqual(2 * typical(size), typical(length)))
      return {};
    Value position = b.iota(b.getI64Type(), {1, length}, 1), first = b.like(position, slice.getStarts()[axis]);
    Value reaches = b.map(Function::LessEqual, {first, position});
    Value fits = b.map(Function::Less, {position, b.like(position, slice.getStarts()[axis] + size)});
    return b.broadcast(b.map(Function::And, {reaches, fits}), layout.grid());
  }

  /// Positions that the inputs choose, such as each row's last. The scatter that marks them has the gather's faults.
  Value read(graph::GatherOp gather) {
    auto isEarly = [&](Value index) { return sequence.isEarly(index, op); };
    if (number != 0 || gather.getOrZero() || gather.getSources()[layout.position.axis] >= 0 ||
        !llvm::all_of(gather.getIndices(), isEarly))
      return {};
    Shape shape;
    SmallVector<int64_t> sources;
    SmallVector<Value> indices;
    Layout marked = layout;
    for (auto next = gather.getIndices().begin(); int64_t axis : llvm::seq(rankOf(gather.getInput()))) {
      Value index = gather.getSources()[axis] < 0 ? *next++ : nullptr;
      if (axis != layout.row.axis && axis != layout.position.axis)
        continue;
      marked.row.axis = axis == layout.row.axis ? std::ssize(shape) : marked.row.axis;
      marked.position.axis = axis == layout.position.axis ? std::ssize(shape) : marked.position.axis;
      shape.push_back(shapeOf(gather.getInput())[axis]);
      sources.push_back(gather.getSources()[axis]);
      indices.append(index ? 1 : 0, index);
    }
    Value none = b.full(b.getI1Type(), shape, 0), all = b.full(b.getI1Type(), shapeOf(gather), 1);
    Value marks = b.make<graph::ScatterOp>(b.getI1Type(), shape, none, all, indices, sources, graph::CombinerAttr());
    return positionsWhere(b, marks, true, marked);
  }

private:
  Value kept(Value mask, bool sense, const Layout &own) {
    return sequence.isEarly(mask, op) ? keptPositions(b, mask, sense, own) : nullptr;
  }

  /// As in attention, a position that is lowered is hidden only beside one that is not.
  Value readLowered(Value addend) {
    auto takesGreatest = [&](Operation *user) {
      auto reduce = dyn_cast<graph::ReduceOp>(user);
      return reduce && reduce.getCombiner() == graph::Combiner::Max &&
             reduce.getAxes() == ArrayRef(layout.position.axis) &&
             layout.position == wholeAxis(op->getResult(0), layout.position.axis);
    };
    if (!elementOf(addend).isFloat() || !llvm::all_of(op->getUsers(), takesGreatest))
      return {};
    auto isAtMost = [&](double limit) {
      return b.apply(Function::LessEqual, {addend, b.full(elementOf(addend), shapeOf(addend), limit)});
    };
    Value grid = kept(isAtMost(kSoftMask), false, layout);
    if (!grid)
      return {};
    Value outweighs = b.negated(positionsWhere(b, isAtMost(kNoMask), true, layout));
    return b.apply(Function::Or, {grid, b.negated(wholeRows(b, outweighs, layout.position.extent))});
  }

  Operation *op;
  unsigned number;
  Layout layout;
  const Sequence &sequence;
  MaskBuilder b;
};

} // namespace

Value positionsPooledBy(mlir::OpOperand &use, const Layout &layout, const Sequence &sequence) {
  if (!use.getOwner()->isBeforeInBlock(sequence.end))
    return {};
  return llvm::TypeSwitch<Operation *, Value>(use.getOwner())
      .Case<graph::MapOp, graph::MatmulOp, graph::SliceOp, graph::GatherOp>(
          [&](auto op) { return Pooling(use, layout, sequence).read(op); })
      .Default(Value());
}

} // namespace pliant::padding
