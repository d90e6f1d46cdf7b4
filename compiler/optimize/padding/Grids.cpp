// A mask has the shape of the scores, and reducing all that would take quadratic time. So the reduction is moved past
// views and logic, to the small tensors that the mask is made from.
#include "compiler/optimize/padding/Grids.h"

#include "compiler/optimize/Masks.h"

namespace pliant::padding {
namespace {

using graph::Function;

class Summary {
public:
  Summary(MaskBuilder &b, bool ignoresSizes) : b(b), ignoresSizes(ignoresSizes) {}

  Value where(Value x, bool sense, const Layout &layout) {
    if (std::optional<bool> truth = truthOf(x))
      return b.full(b.getI1Type(), layout.grid(), truth == sense);
    if (std::optional<SmallVector<Value>> inputs = inputsBehind(x); ignoresSizes && inputs && inputs->empty())
      return b.full(b.getI1Type(), layout.grid(), 1);
    Operation *op = b.lookInto(x);
    if (std::optional<Layout> before = isView(op) ? layoutBefore(op->getOpOperand(0), layout) : std::nullopt) {
      Value grid = where(op->getOperand(0), sense, *before);
      return isa<graph::SliceOp>(op) ? b.slice(grid, {0, 0}, layout.grid()) : b.broadcast(grid, layout.grid());
    }
    auto map = llvm::dyn_cast_if_present<graph::MapOp>(op);
    Value grid = map ? whereMap(map, sense, layout) : nullptr;
    return grid ? grid : reduce(b.holds(x, sense), layout);
  }

  bool hasReadPositions = false;

private:
  Value whereMap(graph::MapOp op, bool sense, const Layout &layout) {
    Function function = op.getFunction();
    mlir::ValueRange inputs = op.getInputs();
    bool isLogical = elementOf(op).isInteger(1);
    auto both = [&](Function how, Value x, bool senseOfX, Value y) {
      Value first = where(x, senseOfX, layout);
      return join(how, first, where(y, sense, layout));
    };
    if (function == Function::Cast && (isLogical || elementOf(inputs[0]).isInteger(1)))
      return where(inputs[0], sense, layout);
    if ((function == Function::Xor && isLogical && truthOf(inputs[1]) == true) ||
        (function == Function::Equal && truthOf(inputs[1]) == false))
      return where(inputs[0], !sense, layout);
    if (isLogical && (function == Function::And || function == Function::Or))
      return both((function == Function::And) == sense ? Function::And : Function::Or, inputs[0], sense, inputs[1]);
    if (function == Function::Select) {
      Value taken = both(Function::And, inputs[0], true, inputs[1]);
      return join(Function::Or, taken, both(Function::And, inputs[0], false, inputs[2]));
    }
    auto choice = conditionBehind(op);
    return choice ? where(choice->first, sense == choice->second, layout) : nullptr;
  }

  /// An "and" or an "or".
  Value join(Function how, Value x, Value y) {
    if (truthOf(x))
      std::swap(x, y);
    std::optional<bool> truth = truthOf(y);
    return !truth ? b.apply(how, {x, y}) : *truth == (how == Function::And) ? x : y;
  }

  Value reduce(Value x, const Layout &layout) {
    hasReadPositions |= bool(layout.position);
    Split split(shapeOf(x), layout);
    auto others = llvm::filter_to_vector(llvm::seq(std::ssize(split.shape)),
                                         [&](int64_t axis) { return axis != split.row && axis != split.position; });
    Value grid = b.reduce(graph::Combiner::Max, b.reshape(x, split.shape), others);
    if (split.position < 0 || split.position > split.row)
      return b.reshape(grid, layout.grid());
    return b.transpose(b.reshape(grid, {layout.position.extent, layout.row.extent}), {1, 0});
  }

  MaskBuilder &b;
  bool ignoresSizes;
};

} // namespace

Value positionsWhere(MaskBuilder &b, Value x, bool sense, const Layout &layout) {
  return Summary(b, /*ignoresSizes=*/false).where(x, sense, {layout.row, layout.position});
}

Value keptPositions(MaskBuilder &b, Value x, bool sense, const Layout &layout) {
  Summary summary(b, /*ignoresSizes=*/true);
  Value grid = summary.where(x, sense, {layout.row, layout.position});
  return summary.hasReadPositions && !truthOf(grid) ? grid : nullptr;
}

} // namespace pliant::padding
