#include "compiler/analysis/Pivots.h"

#include "compiler/analysis/Splat.h"

namespace pliant {

using graph::Function;

/// A plain sum is accurate enough for a row whose offset is less than about this many times its spread.
constexpr double kLeastOffset = 16;

/// The first element of each row, or the one in its middle. An empty row gives 0.
static Value sample(GraphBuilder &b, Value x, ArrayRef<int64_t> axes, bool middle) {
  Shape starts(rankOf(x), 0), shape(shapeOf(x));
  for (int64_t axis : axes) {
    starts[axis] = middle ? floorDiv(shape[axis], 2) : 0;
    shape[axis] = min(shape[axis], 1);
  }
  return b.reduce(graph::Combiner::Sum, b.slice(x, starts, shape), axes);
}

Value choosePivot(GraphBuilder &b, Value x, ArrayRef<int64_t> axes) {
  Value first = sample(b, x, axes, /*middle=*/false), middle = sample(b, x, axes, /*middle=*/true);
  auto number = [&](double value) { return b.full(elementOf(x), shapeOf(first), value); };
  Value gap = b.map(Function::Abs, b.map(Function::Sub, {first, middle}));
  Value widened = b.map(Function::Mul, {gap, number(kLeastOffset)});
  // This is false if either is infinite or NaN.
  Value areClose = b.map(Function::Less, {widened, b.map(Function::Abs, first)});
  return b.map(Function::Select, {areClose, first, number(0)});
}

bool isPivot(Value value) {
  Value widened = operandOfMap(operandOfMap(value, Function::Select, 0), Function::Less, 0);
  Value gap = operandOfMap(widened, Function::Mul, 0);
  return mapOf(operandOfMap(gap, Function::Abs, 0), Function::Sub) &&
         floatSplatOf(operandOfMap(widened, Function::Mul, 1)) == kLeastOffset;
}

bool appliesPivot(Operation *op) {
  auto map = dyn_cast<graph::MapOp>(op);
  return map && (map.getFunction() == Function::Sub || map.getFunction() == Function::Add) &&
         isPivot(behindViews(map.getInputs()[1]));
}

} // namespace pliant
