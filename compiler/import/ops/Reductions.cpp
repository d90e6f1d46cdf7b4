// Reductions and running totals.
#include "compiler/import/Contents.h"
#include "compiler/import/Loop.h"
#include "compiler/import/ops/Operators.h"

#include <numbers>

namespace pliant::importer {
namespace {

using Reducer = Tensor (*)(Tensor, ArrayRef<int64_t>);

template <Combiner C>
Tensor combine(Tensor x, ArrayRef<int64_t> axes) {
  return x.reduce(C, axes);
}

Tensor sumOfSquares(Tensor x, ArrayRef<int64_t> axes) { return (x * x).sum(axes); }
Tensor normL1(Tensor x, ArrayRef<int64_t> axes) { return abs(x).sum(axes); }

// ONNX allows integers even where a formula needs floats, and the result is then truncated. A 64-bit sum may wrap and
// an f64 has only 53 bits, so these estimate in f64 and correct the estimate by what it leaves over. That remainder is
// small, so arithmetic that wraps gets it right.

Tensor asDoubles(Tensor x) { return x.expectNumbers().toFloat64(); }
Tensor floorDivide(Tensor a, Tensor b) { return (a - floorMod(a, b)) / b; }

/// The integer `floor`, or the next one towards 0 if a fraction was rounded off.
Tensor truncated(Tensor floor, Tensor hasFraction) { return where(hasFraction & less(floor, 0), floor + 1, floor); }

Tensor mean(Tensor x, ArrayRef<int64_t> axes) {
  if (x.expectNumbers().element().isFloat())
    return x.mean(axes);
  Dim terms = product(llvm::map_to_vector(axes, [&](int64_t axis) { return x.size(axis); }));
  // Shapes are averaged too, and stay known to the import only in integers.
  if (int64_t spare = 63 - x.element().getIntOrFloatBitWidth();
      spare > 0 && provablyLessEqual(terms, int64_t{1} << spare))
    return x.toInt64().mean(axes).cast(x.element());
  Tensor count = scalarOf(x.emitter(), terms), estimate = asDoubles(x).mean(axes).cast(x.element());
  Tensor rest = x.toInt64().sum(axes) - estimate.toInt64() * count;
  return truncated(estimate + floorDivide(rest, count).cast(x.element()), !equal(rest % count, 0));
}

Tensor normL2(Tensor x, ArrayRef<int64_t> axes) {
  if (x.expectNumbers().element().isFloat())
    return sqrt(sumOfSquares(x, axes));
  Tensor rough = sqrt(sumOfSquares(asDoubles(x), axes)), total = sumOfSquares(x.toInt64(), axes);
  // A step of Newton's method lands on the root or just above it.
  Tensor root = rough.toInt64();
  root = root + floorDivide(total - root * root, 2 * root);
  root = where(less(total - root * root, 0), root - 1, root);
  // Past this the result saturates, or the remainder may wrap too.
  double limit = std::min(0x1p56, static_cast<double>(rangeOf(x.element()).most));
  return where(less(rough, limit), root.cast(x.element()), rough.cast(x.element()));
}

Tensor logSum(Tensor x, ArrayRef<int64_t> axes) {
  return x.element().isFloat() ? log(x.sum(axes)) : log(asDoubles(x).sum(axes)).cast(x.element());
}

Tensor logSumExp(Tensor x, ArrayRef<int64_t> axes) {
  Tensor peak = x.expectNumbers().reduce(Combiner::Max, axes);
  if (x.element().isFloat()) {
    // Subtracting an infinite peak would make NaN of a sum that is well defined.
    Tensor shift = where(less(abs(peak), kInfinity), peak, 0);
    return log(exp(x - shift).sum(axes)) + shift;
  }
  Tensor below = (peak.toInt64() - x.toInt64()).cast(x.emitter().getIntegerType(64, /*isSigned=*/false));
  Tensor excess = maximum(log(exp(-asDoubles(below)).sum(axes)), 0), whole = floor(excess);
  return truncated(peak + whole.cast(x.element()), less(whole, excess));
}

/// `AxesBecameInput` is the opset in which they did.
template <Reducer Reduce, int64_t AxesBecameInput = 18>
Tensor reduction(Node &node) {
  Tensor x = node.input(0);
  Axes axes = node.axes("axes", 1, AxesBecameInput).value_or(Axes());
  if (!node.flag("noop_with_empty_axes") && axes.empty())
    axes = axisRange(0, x.rank());
  Tensor result = Reduce(x, axes);
  return node.flag("keepdims", true) ? result : result.squeeze(axes);
}

template <Reducer Reduce>
Tensor globalPool(Node &node) {
  Tensor x = node.floatInput(0).expectRankAtLeast(2);
  return Reduce(x, axisRange(2, x.rank()));
}

Tensor globalLpPool(Node &node) {
  Tensor x = node.floatInput(0).expectRankAtLeast(2);
  auto p = static_cast<double>(node.integer("p", 2));
  return pow(pow(abs(x), p).sum(axisRange(2, x.rank())), 1 / p);
}

/// A NaN counts as the extreme, as in NumPy.
template <Combiner C>
Tensor positionOfExtreme(Node &node) {
  Tensor x = node.input(0).expectNumbers();
  int64_t axis = node.integer("axis", 0);
  node.emitter().require(x.size(axis) - 1, "axis ", axis, " of ", x.shape(), " is empty");
  Tensor found = equal(x, x.reduce(C, axis));
  if (x.element().isFloat())
    found = found | isNan(x);
  Tensor position = node.flag("select_last_index")
                        ? where(found, x.positions(axis), 0).reduce(Combiner::Max, axis)
                        : where(found, x.positions(axis), x.size(axis)).reduce(Combiner::Min, axis);
  return node.flag("keepdims", true) ? position : position.squeeze(axis);
}

template <Combiner C>
Tensor cumulative(Node &node) {
  Tensor x = node.input(0).expectNumbers();
  Axes given = node.constantInput(1);
  if (given.size() != 1)
    refuse("needs one axis, not ", std::ssize(given));
  int64_t axis = normalizeAxis(given[0], x.rank());
  bool reverse = node.flag("reverse");
  if (reverse)
    x = x.flip(axis);
  if (node.flag("exclusive"))
    x = x.padAxis(axis, 1, x.size(axis), C == Combiner::Product ? 1 : 0);
  Tensor totals = x.scan(C, axis);
  return reverse ? totals.flip(axis) : totals;
}

/// Each trip doubles the run of elements that every total covers.
Tensor logCumSumExp(Node &node) {
  Emitter &emitter = node.emitter();
  Tensor x = node.floatInput(0);
  int64_t axis = normalizeAxis(node.integer("axis", 0), x.rank());
  auto extend = [&](Dim, const Tensors &state) {
    Dim run = max(min(state[1].onlyElement(), kAnySize.most), 0);
    Tensor a = state[0], b = a.padAxis(axis, run, a.size(axis), -kInfinity);
    Tensor total = where(equal(a, b), a + std::numbers::ln2, maximum(a, b) + log1p(exp(-abs(a - b))));
    return Trip{{total, scalarOf(emitter, 2 * run)}, {}, isLess(2 * run, x.size(axis))};
  };
  return repeat(emitter, kAnySize.most, {x, scalarOf(emitter, 1)}, extend).state[0];
}

const Family kFamily{
    {"LogCumSumExp", logCumSumExp},
    {"ArgMax", positionOfExtreme<Combiner::Max>},
    {"ArgMin", positionOfExtreme<Combiner::Min>},
    {"CumProd", cumulative<Combiner::Product>},
    {"CumSum", cumulative<Combiner::Sum>},
    {"GlobalAveragePool", globalPool<mean>},
    {"GlobalLpPool", globalLpPool},
    {"GlobalMaxPool", globalPool<combine<Combiner::Max>>},
    {"ReduceL1", reduction<normL1>},
    {"ReduceL2", reduction<normL2>},
    {"ReduceLogSum", reduction<logSum>},
    {"ReduceLogSumExp", reduction<logSumExp>},
    {"ReduceMax", reduction<combine<Combiner::Max>>},
    {"ReduceMean", reduction<mean>},
    {"ReduceMin", reduction<combine<Combiner::Min>>},
    {"ReduceProd", reduction<combine<Combiner::Product>>},
    {"ReduceSum", reduction<combine<Combiner::Sum>, 13>},
    {"ReduceSumSquare", reduction<sumOfSquares>},
};

} // namespace
} // namespace pliant::importer
