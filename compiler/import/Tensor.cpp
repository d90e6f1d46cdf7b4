#include "compiler/import/Tensor.h"

#include "compiler/analysis/Splat.h"
#include "compiler/import/Contents.h"
#include "compiler/import/Trust.h"
#include "compiler/shape/Capped.h"

namespace pliant::importer {

int64_t normalizeAxis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank)
    refuse("axis ", axis, " is out of range for rank ", rank);
  return axis < 0 ? axis + rank : axis;
}

Axes normalizeAxes(ArrayRef<int64_t> axes, int64_t rank) {
  Axes normalized;
  for (int64_t axis : axes) {
    if (llvm::is_contained(normalized, normalizeAxis(axis, rank)))
      refuse("axis ", axis, " is given twice");
    normalized.push_back(normalizeAxis(axis, rank));
  }
  return normalized;
}

Axes axisRange(int64_t first, int64_t end) { return llvm::to_vector(llvm::seq(first, std::max(first, end))); }

Tensor::Tensor(Emitter &emitter, Value value) : owner(&emitter), held(value) {
  if (rank() > kHighestRank)
    refuse("a tensor has rank ", rank(), ", and Pliant supports at most ", kHighestRank);
  // An empty tensor has strides too, so its other sizes count.
  int64_t elements = 1;
  for (Dim size : shape())
    if (llvm::MulOverflow(elements, std::max<int64_t>(size.range().least, 1), elements) || elements > kAnySize.most)
      refuse("a tensor of shape ", shape(), " is too large for any machine");
  (void)typeOf(held).getBytes(); // If this overflows, it must throw here and not inside MLIR's verifier.
}

Shape Tensor::shapeWith(int64_t axis, Dim size) const {
  Shape changed(shape());
  changed[normalizeAxis(axis, rank())] = size;
  return changed;
}

Tensor Tensor::labelled(DataType type) const {
  Tensor copy = *this;
  copy.label = type;
  return copy;
}

Tensor Tensor::expectFloats() const {
  if (!element().isFloat())
    refuse("needs floating-point elements, not ", element());
  return *this;
}

Tensor Tensor::expectIntegers() const {
  if (!element().isInteger() || element().isInteger(1))
    refuse("needs integer elements, not ", element());
  return *this;
}

Tensor Tensor::expectBooleans() const {
  if (!element().isInteger(1))
    refuse("needs bool elements, not ", element());
  return *this;
}

Tensor Tensor::expectNumbers() const {
  if (element().isInteger(1))
    refuse("needs numbers, not bool");
  return *this;
}

Tensor Tensor::expectRank(int64_t least, int64_t most) const {
  if (rank() < least || rank() > most)
    refuse("needs a tensor of rank ",
           least == most    ? ""
           : rank() < least ? "at least "
                            : "at most ",
           std::clamp(rank(), least, most), ", not one of shape ", shape());
  return *this;
}

Tensor Tensor::expectElementOf(Tensor other) const {
  if (element() != other.element())
    refuse("needs operands of one element type, not ", other.element(), " and ", element());
  return *this;
}

Tensor Tensor::expectWithin(Dim least, Dim most, StringRef what) const {
  Tensor wide = expectIntegers().toInt64().flatten();
  Shape ends = concat({wide.reduce(Combiner::Min, 0), wide.reduce(Combiner::Max, 0)}, 0).contents();
  owner->require(min(ends[0], least) - least, what, " is ", ends[0], ", but must be from ", least, " to ", most);
  owner->require(most - max(ends[1], most), what, " is ", ends[1], ", but must be from ", least, " to ", most);
  return *this;
}

std::optional<SmallVector<double>> Tensor::constantElements() const {
  mlir::DenseElementsAttr dense = denseOf(owner->settle(toFloat64().held));
  return dense ? std::optional(llvm::to_vector(dense.getValues<double>())) : std::nullopt;
}

Tensor Tensor::bitcast(Type target) const {
  return {*owner, target == element()
                      ? held
                      : owner->make<graph::MapOp>(target, shape(), Function::Bitcast, mlir::ValueRange(held))};
}

Tensor Tensor::reshape(ArrayRef<Dim> target) const {
  owner->requireEqual(count(), product(target), "cannot reshape ", shape(), " to ", target);
  return {*owner, owner->reshape(held, target)};
}

Tensor Tensor::splitAxis(int64_t axis, ArrayRef<Dim> sizes) const {
  axis = normalizeAxis(axis, rank());
  return reshape(joined(shape().take_front(axis), sizes, shape().drop_front(axis + 1)));
}

Tensor Tensor::scalar() const { return conform(Shape(rank(), 1), "an input that holds one value").reshape({}); }

Tensor Tensor::along(int64_t axis, int64_t targetRank) const {
  Shape target(targetRank, 1);
  target[normalizeAxis(axis, targetRank)] = expectRank(1).size(0);
  return reshape(target);
}

Tensor Tensor::unsqueeze(ArrayRef<int64_t> axes) const {
  Axes ascending = normalizeAxes(axes, rank() + std::ssize(axes));
  llvm::sort(ascending);
  Shape target(shape());
  for (int64_t axis : ascending)
    target.insert(target.begin() + axis, 1);
  return reshape(target);
}

Tensor Tensor::squeeze(ArrayRef<int64_t> axes) const {
  Axes dropped = normalizeAxes(axes, rank());
  Shape ones(shape()), target;
  for (int64_t axis : llvm::seq(rank()))
    if (llvm::is_contained(dropped, axis))
      owner->requireEqual(std::exchange(ones[axis], 1), 1, "cannot squeeze axis ", axis, " of ", shape());
    else
      target.push_back(size(axis));
  return slice(Shape(rank(), 0), ones).reshape(target);
}

Tensor Tensor::transpose(ArrayRef<int64_t> permutation) const {
  if (std::ssize(permutation) != rank())
    refuse("cannot permute the axes of ", shape(), " by ", Shape(permutation));
  return {*owner, owner->transpose(held, normalizeAxes(permutation, rank()))};
}

Tensor Tensor::moveAxis(int64_t from, int64_t to) const {
  Axes order = axisRange(0, rank());
  order.erase(order.begin() + normalizeAxis(from, rank()));
  order.insert(order.begin() + normalizeAxis(to, rank()), from);
  return transpose(order);
}

Tensor Tensor::expand(ArrayRef<Dim> target) const {
  if (rank() > std::ssize(target))
    refuse("cannot broadcast ", shape(), " to ", target);
  Shape renamed(shape());
  for (auto [from, to] : llvm::zip(renamed, target.take_back(rank()))) {
    bool mayRepeat = from.range().least <= 1 && from.range().most >= 1 && to != 1 && !isCapped(from, to);
    owner->require(mayRepeat ? -broadcastFault(from, to) : -abs(from - to), "cannot broadcast ", shape(), " to ",
                   target);
    if (!mayRepeat)
      from = to;
  }
  return {*owner, owner->broadcast(owner->slice(held, Shape(rank(), 0), renamed), target)};
}

Tensor Tensor::conform(ArrayRef<Dim> target, StringRef what) const {
  if (rank() != std::ssize(target))
    refuse(what, " has shape ", shape(), ", but must have shape ", target);
  for (auto [actual, wanted] : llvm::zip(shape(), target))
    owner->requireEqual(actual, wanted, what, " has shape ", shape(), ", but must have shape ", target);
  // A reshape of an input is that input under another name, so its strides are spelled the new way too.
  return isa<mlir::BlockArgument>(held) ? Tensor(*owner, owner->reshape(held, target))
                                        : slice(Shape(rank(), 0), target);
}

Tensor Tensor::slice(int64_t axis, Dim start, Dim size, Dim step) const {
  Shape starts(rank(), 0), steps(rank(), 1);
  starts[normalizeAxis(axis, rank())] = start;
  steps[normalizeAxis(axis, rank())] = step;
  return {*owner, owner->slice(held, starts, shapeWith(axis, size), steps)};
}

Tensor Tensor::pad(ArrayRef<Dim> low, ArrayRef<Dim> target, Tensor fill) const {
  return {*owner, owner->pad(held, fill.expectElementOf(*this).scalar().held, low, target)};
}

Tensor Tensor::padAxis(int64_t axis, Dim low, Dim length, double fill) const {
  Shape lows(rank(), 0);
  lows[normalizeAxis(axis, rank())] = low;
  return pad(lows, shapeWith(axis, length), scalarLike(fill));
}

Tensor Tensor::take(Tensor indices, int64_t axis) const {
  axis = normalizeAxis(axis, rank());
  int64_t added = indices.expectIntegers().rank();
  Shape indexed = joined(indices.shape(), shape().drop_front(axis + 1));
  Shape target = joined(shape().take_front(axis), indexed);

  if (auto only = indices.count() == 1 ? owner->known(indices.held) : std::nullopt) {
    Dim length = size(axis), index = max(min(only->front(), kAnySize.most), -kAnySize.most - 1);
    owner->require(min(length - 1 - index, length + index), "index ", only->front(), " is out of range for axis ", axis,
                   " of ", shape());
    return slice(axis, index + length * isLess(index, 0), 1).reshape(target);
  }
  Axes sources = joined<int64_t>(axisRange(0, axis), -1, axisRange(axis + added, std::ssize(target)));
  return gather(indices.unsqueeze(axisRange(added, std::ssize(indexed))), sources, target);
}

Axes Tensor::sourcesAlong(Tensor indices, int64_t axis) const {
  indices.expectRank(rank());
  Axes sources = axisRange(0, rank());
  sources[normalizeAxis(axis, rank())] = -1;
  for (int64_t other : sources)
    if (other >= 0)
      owner->require(size(other) - indices.size(other), "its indices ", indices.shape(), " are longer than its data ",
                     shape(), " along axis ", other);
  return sources;
}

Tensor Tensor::takeAlong(Tensor indices, int64_t axis) const {
  return gather(indices, sourcesAlong(indices, axis), indices.shape());
}

Tensor Tensor::gather(ArrayRef<Tensor> indices, ArrayRef<int64_t> sources, ArrayRef<Dim> target) const {
  auto values = llvm::map_to_vector(indices, [&](Tensor each) { return each.expectIntegers().expand(target).held; });
  return {*owner, owner->make<graph::GatherOp>(element(), target, held, values, sources)};
}

Tensor Tensor::scatter(ArrayRef<Tensor> indices, ArrayRef<int64_t> sources, Tensor updates,
                       std::optional<Combiner> combiner) const {
  auto values =
      llvm::map_to_vector(indices, [&](Tensor each) { return each.expectIntegers().expand(updates.shape()).held; });
  auto how = combiner ? graph::CombinerAttr::get(owner->getContext(), *combiner) : nullptr;
  return {*owner, owner->make<graph::ScatterOp>(element(), shape(), held, updates.expectElementOf(*this).held, values,
                                                sources, how)};
}

Tensor Tensor::order(int64_t axis, Dim count, bool descending) const {
  return {*owner, owner->make<graph::SortOp>(owner->getI64Type(), shapeWith(axis, count), held,
                                             normalizeAxis(axis, rank()), descending)};
}

Tensor Tensor::nonZero(StringRef countName) const {
  Tensor mask = cast(owner->getI1Type()).flatten();
  Value total = owner->settle(mask.toInt64().sum(0).held);
  owner->nameValue(total, countName);
  std::optional<Shape> known = owner->known(total);
  Shape found = known ? *known : owner->bind(total, {0, std::min(count().range().most, kAnySize.most)});
  return {*owner, owner->make<graph::CompactOp>(owner->getI64Type(), found, mask.held)};
}

Tensor Tensor::scan(Combiner combiner, int64_t axis) const {
  return {*owner,
          owner->make<graph::ScanOp>(element(), shape(), combiner, expectNumbers().held, normalizeAxis(axis, rank()))};
}

Tensor Tensor::reduce(Combiner combiner, ArrayRef<int64_t> axes) const {
  if (element().isInteger(1) && (combiner == Combiner::Min || combiner == Combiner::Max))
    return cast(owner->getIntegerType(8, /*isSigned=*/false)).reduce(combiner, axes).cast(element());
  return {*owner, owner->reduce(combiner, expectNumbers().held, normalizeAxes(axes, rank()))};
}

Tensor Tensor::mean(ArrayRef<int64_t> axes) const {
  Tensor total = sum(axes);
  Dim terms = product(llvm::map_to_vector(axes, [&](int64_t axis) { return size(axis); }));
  if (terms == 1)
    return total;
  Value divisor = owner->broadcast(owner->literal(element(), {}, terms), total.shape());
  return {*owner, owner->map(Function::Div, {total.held, divisor})};
}

Tensor Tensor::positions(int64_t axis) const {
  Shape target(rank(), 1);
  target[normalizeAxis(axis, rank())] = size(axis);
  return {*owner, owner->iota(owner->getI64Type(), target, normalizeAxis(axis, rank()))};
}

Tensor scalarOf(Emitter &emitter, Dim value, Type element) {
  return {emitter, emitter.literal(element ? element : emitter.getI64Type(), {}, value)};
}

Tensor vectorOf(Emitter &emitter, ArrayRef<Dim> elements) {
  return {emitter, emitter.literal(emitter.getI64Type(), std::ssize(elements), elements)};
}

Tensor arange(Emitter &emitter, Dim size, Type element) {
  return {emitter, emitter.iota(element ? element : emitter.getI64Type(), size, 0)};
}

Tensor concat(ArrayRef<Tensor> parts, int64_t axis) {
  Tensor first = parts.front();
  axis = normalizeAxis(axis, first.rank());
  Shape common(first.shape());
  for (Tensor part : parts)
    for (auto [shared, size] : llvm::zip(common, part.expectElementOf(first).shape()))
      if (size.constant() && !shared.constant())
        shared = size;
  SmallVector<Value> values;
  for (Tensor part : parts) {
    common[axis] = part.expectRank(first.rank()).size(axis);
    Value conformed = part.conform(common, "a part to join").value();
    if (common[axis] != 0)
      values.push_back(conformed);
  }
  return values.empty() ? first : Tensor(first.emitter(), first.emitter().concat(values, axis));
}

Tensor matmul(Tensor lhs, Tensor rhs) {
  Emitter &emitter = lhs.emitter();
  lhs.expectNumbers().expectRankAtLeast(1);
  rhs.expectElementOf(lhs).expectRankAtLeast(1);
  Dim left = lhs.size(-1), right = rhs.size(rhs.rank() == 1 ? 0 : -2);
  emitter.requireEqual(left, right, "cannot multiply ", lhs.shape(), " by ", rhs.shape());
  if (rhs.rank() == 1)
    return matmul(lhs, rhs.unsqueeze(1)).squeeze(-1);
  if (lhs.rank() == 1)
    return matmul(lhs.unsqueeze(0), rhs).squeeze(-2);

  trustAttention(lhs);
  Dim depth = left.constant() ? left : right;
  lhs = lhs.slice(-1, 0, depth);
  rhs = rhs.slice(-2, 0, depth);
  if (rhs.rank() == 2) {
    Tensor rows = lhs.reshape({product(lhs.shape().drop_back()), depth});
    return Tensor(emitter, emitter.matmul(rows.value(), rhs.value())).reshape(lhs.shapeWith(-1, rhs.size(1)));
  }
  Shape batch = batchOfMatmul(lhs, rhs);
  lhs = lhs.expand(joined(batch, lhs.shape().take_back(2)));
  rhs = rhs.expand(joined(batch, rhs.shape().take_back(2)));
  return {emitter, emitter.matmul(lhs.value(), rhs.value())};
}

Shape broadcastShapes(ArrayRef<Dim> a, ArrayRef<Dim> b) {
  size_t rank = std::max(a.size(), b.size());
  Shape shape = joined(Shape(rank - a.size(), 1), a);
  for (auto [size, other] : llvm::zip(shape, joined(Shape(rank - b.size(), 1), b)))
    size = broadcast(size, other);
  return shape;
}

} // namespace pliant::importer
