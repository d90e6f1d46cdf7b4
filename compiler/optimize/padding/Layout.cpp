#include "compiler/optimize/padding/Layout.h"

#include "compiler/analysis/Splat.h"

#include "llvm/ADT/TypeSwitch.h"

namespace pliant::padding {
namespace {

/// The axis on the other side of the op, at each index of which it reads or makes only the same index of `axis`. -1 if
/// there is none.
int64_t matchingAxis(mlir::OpOperand &operand, int64_t axis, bool isOfOperand) {
  bool isFirst = operand.getOperandNumber() == 0;
  int64_t last = rankOf(operand.get()) - 1;
  auto sameIf = [&](bool holds) { return holds ? axis : -1; };
  auto through = [&](ArrayRef<int64_t> axes, bool isListed) -> int64_t {
    int64_t found = isListed ? axes[axis] : llvm::find(axes, axis) - axes.begin();
    return llvm::count(axes, isListed ? found : axis) == 1 ? found : -1;
  };
  return llvm::TypeSwitch<Operation *, int64_t>(operand.getOwner())
      .Case<graph::MapOp, graph::BroadcastOp>([&](Operation *) { return axis; })
      .Case([&](graph::TransposeOp op) { return through(op.getPermutation(), !isOfOperand); })
      .Case([&](graph::GatherOp op) { return isFirst ? through(op.getSources(), isOfOperand) : axis; })
      .Case([&](graph::SliceOp op) { return sameIf(op.getStarts()[axis] == 0 && op.getSteps()[axis] == 1); })
      .Case([&](graph::PadOp op) { return sameIf(isFirst && op.getLow()[axis] == 0); })
      .Case([&](graph::ReduceOp op) { return sameIf(!llvm::is_contained(op.getAxes(), axis)); })
      .Case<graph::ConcatOp, graph::ScanOp, graph::SortOp>(
          [&](auto op) { return sameIf(op.getAxisAttr().getInt() != axis); })
      .Case([&](graph::MatmulOp) { return sameIf(axis != (isFirst ? last : last - 1)); })
      .Case([&](graph::AttentionOp) { return sameIf(isFirst && axis != last); })
      .Default(int64_t{-1});
}

std::optional<Factor> reshaped(const Factor &factor, ArrayRef<Dim> from, ArrayRef<Dim> to) {
  Dim before = product(from.take_front(factor.axis)) * factor.outer;
  for (int64_t axis : llvm::seq(std::ssize(to)))
    if (std::optional<Dim> outer = exactQuotient(before, product(to.take_front(axis)));
        outer && exactQuotient(to[axis], *outer * factor.extent))
      return Factor{axis, *outer, factor.extent};
  return std::nullopt;
}

std::optional<Factor> carry(mlir::OpOperand &operand, const Factor &factor, bool isOfOperand) {
  if (!factor)
    return factor;
  Operation *op = operand.getOwner();
  Value from = operand.get(), to = op->getResult(0);
  if (!isOfOperand)
    std::swap(from, to);
  if (isa<graph::ReshapeOp>(op))
    return reshaped(factor, shapeOf(from), shapeOf(to));
  int64_t axis = matchingAxis(operand, factor.axis, isOfOperand);
  if (axis < 0)
    return std::nullopt;
  if (shapeOf(to)[axis] == shapeOf(from)[factor.axis])
    return Factor{axis, factor.outer, factor.extent};
  bool isWhole = factor.extent == shapeOf(from)[factor.axis];
  if (isa<graph::BroadcastOp>(op) ? isWhole || shapeOf(to)[axis] == 1 : isWhole && isa<graph::SliceOp>(op))
    return wholeAxis(to, axis);
  return std::nullopt;
}

std::optional<Layout> carry(mlir::OpOperand &operand, const Layout &layout, bool isOfOperand) {
  if (operand.getOwner()->getNumResults() != 1 || !mlir::isPure(operand.getOwner()))
    return std::nullopt;
  std::optional<Factor> row = carry(operand, layout.row, isOfOperand),
                        position = carry(operand, layout.position, isOfOperand);
  if (!row)
    return std::nullopt;
  int64_t axis = layout.position.axis;
  if (std::optional<Dim> cached = cacheBefore(operand, axis)) {
    Layout fresh{*row, wholeAxis(operand.get(), axis)};
    Layout all{*row, wholeAxis(operand.getOwner()->getResult(0), axis), *cached};
    return layout == (isOfOperand ? fresh : all) ? std::optional(isOfOperand ? all : fresh) : std::nullopt;
  }
  if (!position || (layout.cached != 0 && position->extent != layout.position.extent))
    return std::nullopt;
  return Layout{*row, *position, layout.cached};
}

} // namespace

Factor wholeAxis(Value tensor, int64_t axis) {
  Dim size = shapeOf(tensor)[axis];
  return size == 1 ? Factor() : Factor{axis, 1, size};
}

std::optional<Dim> cacheBefore(mlir::OpOperand &operand, int64_t axis) {
  auto concat = dyn_cast<graph::ConcatOp>(operand.getOwner());
  bool appends = concat && concat.getAxisAttr().getInt() == axis && concat.getInputs().size() == 2 &&
                 operand.getOperandNumber() == 1 && isa<mlir::BlockArgument>(behindViews(concat.getInputs()[0]));
  return appends ? std::optional(shapeOf(concat.getInputs()[0])[axis]) : std::nullopt;
}

std::optional<Dim> exactQuotient(Dim a, Dim b) {
  if (a == 0 || b == 0)
    return std::nullopt;
  Dim quotient = floorDiv(a, b);
  return quotient * b == a ? std::optional(quotient) : std::nullopt;
}

std::optional<Layout> layoutBefore(mlir::OpOperand &operand, const Layout &ofResult) {
  return carry(operand, ofResult, /*isOfOperand=*/false);
}

std::optional<Layout> layoutAfter(mlir::OpOperand &operand, const Layout &ofOperand) {
  return carry(operand, ofOperand, /*isOfOperand=*/true);
}

Split::Split(ArrayRef<Dim> whole, const Layout &layout) {
  std::array factors{std::pair(layout.row, &row), std::pair(layout.position, &position)};
  if (!exactQuotient(layout.position.outer, layout.row.outer * layout.row.extent))
    std::swap(factors[0], factors[1]);
  for (auto [axis, size] : llvm::enumerate(whole)) {
    Dim taken = 1;
    auto fillUpTo = [&](Dim next) {
      if (next != taken)
        shape.push_back(floorDiv(next, taken));
    };
    for (auto [factor, place] : factors)
      if (std::cmp_equal(factor.axis, axis)) {
        fillUpTo(factor.outer);
        *place = std::ssize(shape);
        shape.push_back(factor.extent);
        taken = factor.outer * factor.extent;
      }
    fillUpTo(size);
  }
}

Value spread(GraphBuilder &b, Value grid, ArrayRef<Dim> shape, const Layout &layout) {
  Split split(shape, layout);
  Shape narrow(split.shape.size(), 1);
  for (auto [axis, size] : llvm::zip_equal(std::array{split.row, split.position}, shapeOf(grid)))
    if (axis >= 0)
      narrow[axis] = size;
  if (split.position >= 0 && split.position < split.row)
    grid = b.transpose(grid, {1, 0});
  return b.reshape(b.broadcast(b.reshape(grid, narrow), split.shape), shape);
}

} // namespace pliant::padding
