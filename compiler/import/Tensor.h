// The NumPy-like layer in which operators are written. Unlike GraphBuilder it trusts nothing: a wrong rank, axis or
// element type is refused, and sizes that must agree are checked.
#pragma once

#include "compiler/import/Emitter.h"

namespace pliant::format {
enum class ElementType : uint8_t;
}

namespace pliant::importer {

using DataType = format::ElementType;
using graph::Combiner;
using graph::Function;
using Axes = SmallVector<int64_t>;

inline constexpr int64_t kHighestRank = 32;

/// `axis` in [0, rank), counting from the end if it is negative.
int64_t normalizeAxis(int64_t axis, int64_t rank);
/// The same for a list, which keeps its order and may not repeat an axis.
Axes normalizeAxes(ArrayRef<int64_t> axes, int64_t rank);
/// first, first + 1, ..., end - 1.
Axes axisRange(int64_t first, int64_t end);

/// One list made of the parts, each of which is an element or a list: `joined(batch, sizes, 1)`.
template <typename T = Dim, typename... Parts>
SmallVector<T> joined(const Parts &...parts) {
  SmallVector<T> all;
  (llvm::append_range(all, ArrayRef<T>(parts)), ...);
  return all;
}

/// A value of the graph that is being built. Axes may be negative.
class Tensor {
public:
  Tensor(Emitter &emitter, Value value);

  Emitter &emitter() const { return *owner; }
  Value value() const { return held; }
  Type element() const { return elementOf(held); }
  ArrayRef<Dim> shape() const { return shapeOf(held); }
  int64_t rank() const { return rankOf(held); }
  Dim size(int64_t axis) const { return shape()[normalizeAxis(axis, rank())]; }
  Dim count() const { return product(shape()); }
  /// The shape, with another size along one axis.
  Shape shapeWith(int64_t axis, Dim size) const;
  /// An axis and all those after it.
  Axes axesFrom(int64_t axis) const { return axisRange(normalizeAxis(axis, rank()), rank()); }

  /// What the model takes the elements for: see Types.h. No operation passes a label on. An operator's output without
  /// one gets that of the node's first input of the same element type.
  DataType dataType() const;
  bool isLabelled() const { return label.has_value(); }
  Tensor labelled(DataType type) const;

  /// These return the tensor, or refuse it.
  Tensor expectFloats() const;
  Tensor expectIntegers() const;
  Tensor expectBooleans() const;
  Tensor expectNumbers() const;
  Tensor expectRank(int64_t least, int64_t most) const;
  Tensor expectRank(int64_t rank) const { return expectRank(rank, rank); }
  Tensor expectRankAtLeast(int64_t least) const { return expectRank(least, kHighestRank); }
  Tensor expectElementOf(Tensor other) const;
  /// Stops the run if an integer lies outside [least, most]. `what` names one of them.
  Tensor expectWithin(Dim least, Dim most, StringRef what) const;

  /// The elements as Dims, from run time if need be: see Emitter::contents.
  Shape contents() const { return owner->contents(held); }
  /// The same, of a tensor with one element.
  Dim onlyElement() const { return scalar().contents()[0]; }
  /// The elements of a small tensor, if they are constant.
  std::optional<SmallVector<double>> constantElements() const;

  Tensor cast(Type element) const { return {*owner, owner->convert(held, element)}; }
  Tensor toInt32() const { return cast(owner->getI32Type()); }
  Tensor toInt64() const { return cast(owner->getI64Type()); }
  Tensor toFloat32() const { return cast(owner->getF32Type()); }
  Tensor toFloat64() const { return cast(owner->getF64Type()); }
  Tensor bitcast(Type element) const;
  Tensor reshape(ArrayRef<Dim> shape) const;
  Tensor flatten() const { return reshape({count()}); }
  /// Puts axes of these sizes in place of one.
  Tensor splitAxis(int64_t axis, ArrayRef<Dim> sizes) const;
  /// The one element, with rank 0.
  Tensor scalar() const;
  /// A vector as a tensor of this rank that is long only along `axis`.
  Tensor along(int64_t axis, int64_t rank) const;
  /// The axes are those of the result.
  Tensor unsqueeze(ArrayRef<int64_t> axes) const;
  Tensor squeeze(ArrayRef<int64_t> axes) const;
  Tensor transpose(ArrayRef<int64_t> permutation) const;
  Tensor moveAxis(int64_t from, int64_t to) const;
  /// Broadcasts one way.
  Tensor expand(ArrayRef<Dim> shape) const;
  /// Requires that the tensor has `shape`, and gives it with its sizes spelled that way. `what` names it in messages.
  Tensor conform(ArrayRef<Dim> shape, StringRef what) const;
  Tensor conformAxis(int64_t axis, Dim size, StringRef what) const { return conform(shapeWith(axis, size), what); }
  /// The caller vouches that these elements exist.
  Tensor slice(int64_t axis, Dim start, Dim size, Dim step = 1) const;
  Tensor slice(ArrayRef<Dim> starts, ArrayRef<Dim> shape) const { return {*owner, owner->slice(held, starts, shape)}; }
  Tensor flip(int64_t axis) const { return slice(axis, size(axis) - 1, size(axis), -1); }
  /// What lies at one position along `axis`, without that axis. The caller vouches that it exists.
  Tensor at(int64_t axis, Dim position) const { return slice(axis, position, 1).squeeze(axis); }
  /// Cuts the end off an axis, or extends it with `fill`.
  Tensor withLength(int64_t axis, Dim length, double fill = 0) const { return padAxis(axis, 0, length, fill); }
  /// Puts the first element at `low` in a tensor of `shape`; either may cut elements off.
  Tensor pad(ArrayRef<Dim> low, ArrayRef<Dim> shape, Tensor fill) const;
  Tensor padAxis(int64_t axis, Dim low, Dim length, double fill = 0) const;
  /// NumPy's `take`.
  Tensor take(Tensor indices, int64_t axis) const;
  /// The `sources` of a gather or scatter by `indices` along one axis. They may be no longer along the others.
  Axes sourcesAlong(Tensor indices, int64_t axis) const;
  /// NumPy's `take_along_axis`.
  Tensor takeAlong(Tensor indices, int64_t axis) const;
  /// `graph.gather`. The indices are broadcast to `shape`; the caller vouches for the axes that are not indexed.
  Tensor gather(ArrayRef<Tensor> indices, ArrayRef<int64_t> sources, ArrayRef<Dim> shape) const;

  /// `graph.scatter`. The indices are broadcast to the shape of `updates`; the caller vouches for the other axes.
  Tensor scatter(ArrayRef<Tensor> indices, ArrayRef<int64_t> sources, Tensor updates,
                 std::optional<Combiner> combiner = std::nullopt) const;
  /// `graph.sort`: the positions of the first `count` elements in order. The caller vouches that there are so many.
  Tensor order(int64_t axis, Dim count, bool descending = false) const;
  /// The row-major positions of the elements that are not 0. How many there are becomes a symbol called `countName`.
  Tensor nonZero(StringRef countName) const;

  /// Running totals.
  Tensor scan(Combiner combiner, int64_t axis) const;
  /// Reductions keep their axes, with size 1.
  Tensor reduce(Combiner combiner, ArrayRef<int64_t> axes) const;
  Tensor sum(ArrayRef<int64_t> axes) const { return reduce(Combiner::Sum, axes); }
  Tensor mean(ArrayRef<int64_t> axes) const;

  /// The position of each element along `axis`, as int64, in a shape that broadcasts to this tensor's.
  Tensor positions(int64_t axis) const;
  /// A scalar of this tensor's element type.
  Tensor scalarLike(double number) const { return {*owner, owner->full(element(), {}, number)}; }

private:
  Emitter *owner;
  Value held;
  std::optional<DataType> label;
};

using Tensors = SmallVector<Tensor, 2>;

/// A scalar, which is int64 unless another type is given.
Tensor scalarOf(Emitter &emitter, Dim value, Type element = {});
/// An int64 vector.
Tensor vectorOf(Emitter &emitter, ArrayRef<Dim> elements);
/// 0, 1, ..., size - 1, as int64 unless another type is given.
Tensor arange(Emitter &emitter, Dim size, Type element = {});
Tensor concat(ArrayRef<Tensor> parts, int64_t axis);
/// The permutation that undoes a vector of positions.
inline Tensor inverted(Tensor permutation) {
  return permutation.positions(0).scatter(permutation, -1, permutation.positions(0));
}
/// NumPy's `matmul`.
Tensor matmul(Tensor lhs, Tensor rhs);
/// The shape that two broadcast to, provided that they do: `expand` checks that.
Shape broadcastShapes(ArrayRef<Dim> a, ArrayRef<Dim> b);

} // namespace pliant::importer
