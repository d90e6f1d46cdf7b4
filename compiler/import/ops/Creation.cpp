// Tensors that are made from attributes, sizes and positions.
#include "compiler/import/Contents.h"
#include "compiler/import/ops/Operators.h"

#include <cmath>

namespace pliant::importer {
namespace {

Tensor constant(Node &node) {
  Emitter &emitter = node.emitter();
  if (node.has("value_int"))
    return vectorOf(emitter, Dim(node.integer("value_int"))).scalar();
  if (node.has("value_ints"))
    return vectorOf(emitter, Shape(ArrayRef(node.integers("value_ints"))));
  if (node.has("value_float"))
    return {emitter, emitter.full(emitter.getF32Type(), {}, node.real("value_float"))};
  if (node.has("value_floats"))
    return node.reals("value_floats");
  if (node.has("sparse_value"))
    return node.tensor("sparse_value");
  if (!node.has("value"))
    node.refuseWhatWasNotRead();
  return node.tensor("value");
}

Tensor constantOfShape(Node &node) {
  Emitter &emitter = node.emitter();
  Shape given = node.input(0).expectIntegers().expectRank(0, 1).contents(), shape;
  for (Dim size : given)
    shape.push_back(emitter.requireSize(size, "the shape ", given, " has a negative size"));
  Tensor fill = node.has("value") ? node.tensor("value") : Tensor(emitter, emitter.full(emitter.getF32Type(), {}, 0));
  return Tensor(emitter, emitter.settle(fill.scalar().value())).expand(shape).labelled(fill.dataType());
}

Tensor shape(Node &node) {
  Tensor x = node.input(0);
  auto bound = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank()); };
  int64_t start = bound(node.integer("start", 0)), end = bound(node.integer("end", x.rank()));
  return vectorOf(node.emitter(), x.shape().take_front(end).drop_front(std::min(start, end)));
}

/// A scalar as a Dim, unless it is a float that need not be whole. Older exports cast sizes to float for Range.
std::optional<Dim> wholeNumber(Tensor scalar) {
  if (!scalar.element().isFloat())
    return scalar.expectIntegers().onlyElement();
  if (auto dims = scalar.value().getDefiningOp<graph::DimsOp>(); dims && scalar.count() == 1)
    return dims.getValues().front();
  constexpr double exactInAnyFloat = 1 << 24;
  auto number = scalar.scalar().constantElements();
  if (number && std::trunc(number->front()) == number->front() && std::abs(number->front()) <= exactInAnyFloat)
    return static_cast<int64_t>(number->front());
  return std::nullopt;
}

Tensor range(Node &node) {
  Emitter &emitter = node.emitter();
  node.ignore({"stash_type"}); // It concerns only 16-bit floats.
  Tensor start = node.input(0), limit = node.input(1).expectElementOf(start),
         delta = node.optionalInput(2).value_or(start.scalarLike(1)).expectElementOf(start);
  std::optional<Dim> first = wholeNumber(start), end = wholeNumber(limit), step = wholeNumber(delta);
  if (first && end && step) {
    emitter.require(-isEqual(*step, 0), "its step is 0");
    Tensor result = arange(emitter, max(ceilDiv(*end - *first, *step), 0), start.element());
    result = step == 1 ? result : result * *step;
    return first == 0 ? result : result + *first;
  }
  auto wide = [](Tensor x) { return x.scalar().toFloat64(); };
  Tensor steps = ceil((wide(limit) - wide(start)) / wide(delta));
  Dim count = steps.toInt64().onlyElement();
  emitter.require(isLess(count, kAnySize.most) - 1, "its step is 0, or too small for its bounds");
  return arange(emitter, max(count, 0), start.element()) * delta.scalar() + start.scalar();
}

/// How far above the main diagonal each element of a batch of matrices lies.
Tensor diagonals(Tensor x) { return x.positions(-1) - x.positions(-2); }

Tensor eyeLike(Node &node) {
  Tensor x = node.input(0).expectRank(2);
  return convert(equal(diagonals(x), Dim(node.integer("k", 0))), node.dataType("dtype", x.dataType()));
}

Tensor trilu(Node &node) {
  Tensor x = node.input(0).expectRankAtLeast(2);
  std::optional<Tensor> k = node.optionalInput(1);
  Tensor lower = k ? diagonals(x) : x.positions(-1), upper = k ? k->scalar() : x.positions(-2);
  return where(node.flag("upper", true) ? lessEqual(upper, lower) : lessEqual(lower, upper), x, 0);
}

Tensor oneHot(Node &node) {
  Emitter &emitter = node.emitter();
  Tensor indices = node.input(0).expectNumbers().toInt64();
  Dim given = node.input(1).expectNumbers().toInt64().onlyElement();
  Dim depth = emitter.requireSize(given, "its depth is ", given);
  Tensor values = node.input(2).conform({2}, "the list of values");
  int64_t axis = node.integer("axis", -1);
  Tensor wanted = where(less(indices, 0), indices + depth, indices).unsqueeze(axis);
  Tensor hot = equal(wanted, arange(emitter, depth, indices.element()).along(axis, wanted.rank()));
  return where(hot, values.slice(0, 1, 1), values.slice(0, 0, 1)).labelled(node.input(2).dataType());
}

const Family kFamily{
    {"Constant", constant},
    {"ConstantOfShape", constantOfShape},
    {"EyeLike", eyeLike},
    {"OneHot", oneHot},
    {"Range", range},
    {"com.microsoft.Range", range},
    {"Shape", shape},
    {"Size", [](Node &node) { return vectorOf(node.emitter(), node.input(0).count()).scalar(); }},
    {"Trilu", trilu},
};

} // namespace
} // namespace pliant::importer
