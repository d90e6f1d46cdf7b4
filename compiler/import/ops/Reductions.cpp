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

Tensor mean(Tensor x, ArrayRef<int64_t> axes) { return x.mean(axes); }
Tensor sumOfSquares(Tensor x, ArrayRef<int64_t> axes) { return (x * x).sum(axes); }
Tensor normL1(Tensor x, ArrayRef<int64_t> axes) { return abs(x).sum(axes); }
Tensor normL2(Tensor x, ArrayRef<int64_t> axes) { return sqrt(sumOfSquares(x, axes)); }
Tensor logSum(Tensor x, ArrayRef<int64_t> axes) { return log(x.sum(axes)); }

Tensor logSumExp(Tensor x, ArrayRef<int64_t> axes) {
  // Subtracting an infinite peak would make NaN of a sum that is well defined.
  Tensor peak = x.reduce(Combiner::Max, axes);
  Tensor shift = where(less(abs(peak), kInfinity), peak, 0);
  return log(exp(x - shift).sum(axes)) + shift;
}

/// ONNX allows integers even where the formula needs floats.
template <Reducer Reduce>
Tensor inFloats(Tensor x, ArrayRef<int64_t> axes) {
  Type wide = x.expectNumbers().element().isFloat() ? x.element() : x.emitter().getF64Type();
  return Reduce(x.cast(wide), axes).cast(x.element());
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
  Tensor x = node.input(0).expectFloats().expectRank(2, kHighestRank);
  return Reduce(x, axisRange(2, x.rank()));
}

Tensor globalLpPool(Node &node) {
  Tensor x = node.input(0).expectFloats().expectRank(2, kHighestRank);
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
  if (node.flag("exclusive")) {
    Shape low(x.rank(), 0);
    low[axis] = 1;
    x = x.pad(low, x.shape(), x.scalarLike(C == Combiner::Product ? 1 : 0));
  }
  Tensor totals = x.scan(C, axis);
  return reverse ? totals.flip(axis) : totals;
}

/// Each trip doubles the run of elements that every total covers.
Tensor logCumSumExp(Node &node) {
  Emitter &emitter = node.emitter();
  Tensor x = node.input(0).expectFloats();
  int64_t axis = normalizeAxis(node.integer("axis", 0), x.rank());
  return repeat(emitter, kAnySize.most, {x, scalarOf(emitter, 1)},
                [&](Dim, const Tensors &state) {
                  Shape low(x.rank(), 0);
                  low[axis] = max(min(state[1].onlyElement(), kAnySize.most), 0);
                  Tensor a = state[0], b = a.pad(low, a.shape(), a.scalarLike(-kInfinity));
                  Tensor total = where(equal(a, b), a + std::numbers::ln2, maximum(a, b) + log1p(exp(-abs(a - b))));
                  return Trip{{total, scalarOf(emitter, 2 * low[axis])}, {}, isLess(2 * low[axis], x.size(axis))};
                })
      .state[0];
}

constexpr Operator kOperators[] = {
    {"LogCumSumExp", logCumSumExp},
    {"ArgMax", positionOfExtreme<Combiner::Max>},
    {"ArgMin", positionOfExtreme<Combiner::Min>},
    {"CumProd", cumulative<Combiner::Product>},
    {"CumSum", cumulative<Combiner::Sum>},
    {"GlobalAveragePool", globalPool<mean>},
    {"GlobalLpPool", globalLpPool},
    {"GlobalMaxPool", globalPool<combine<Combiner::Max>>},
    {"ReduceL1", reduction<normL1>},
    {"ReduceL2", reduction<inFloats<normL2>>},
    {"ReduceLogSum", reduction<inFloats<logSum>>},
    {"ReduceLogSumExp", reduction<inFloats<logSumExp>>},
    {"ReduceMax", reduction<combine<Combiner::Max>>},
    {"ReduceMean", reduction<mean>},
    {"ReduceMin", reduction<combine<Combiner::Min>>},
    {"ReduceProd", reduction<combine<Combiner::Product>>},
    {"ReduceSum", reduction<combine<Combiner::Sum>, 13>},
    {"ReduceSumSquare", reduction<sumOfSquares>},
};
const Family kFamily("Reductions", kOperators);

} // namespace

} // namespace pliant::importer
