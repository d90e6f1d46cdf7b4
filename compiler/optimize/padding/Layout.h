// Where a tensor keeps the rows of a batch and the positions of each row, and how ops move those about.
#pragma once

#include "compiler/ir/Builder.h"

namespace pliant::padding {

/// One factor of an axis, whose size is `outer * extent * inner`. A factor of 1 is left out, and has no axis.
struct Factor {
  int64_t axis = -1;
  Dim outer = 1, extent = 1;
  explicit operator bool() const { return axis >= 0; }
  bool operator==(const Factor &) const = default;
};

/// In [batch*heads, size, length], the rows are the outer factor of axis 0, and the positions are all of axis 2.
struct Layout {
  Factor row, position;
  /// This many of the positions come first from a cache. They are not the sequence's own, and are always there.
  Dim cached = 0;
  /// The shape of a tensor with one element for each position.
  Shape grid() const { return {row.extent, position.extent}; }
  bool operator==(const Layout &) const = default;
};

/// All of an axis.
Factor wholeAxis(Value tensor, int64_t axis);
/// If `operand` is appended to an input of the model along `axis`: that input's size there.
std::optional<Dim> cacheBefore(mlir::OpOperand &operand, int64_t axis);
/// `a / b`, if that leaves no remainder whatever the symbols are.
std::optional<Dim> exactQuotient(Dim a, Dim b);

/// The layout of an operand in which each position of the result reads only that same position. Nothing if the op
/// mixes positions, or if the operand does not have them. Only a broadcast, a slice or a cache changes extents.
std::optional<Layout> layoutBefore(mlir::OpOperand &operand, const Layout &ofResult);
/// The inverse.
std::optional<Layout> layoutAfter(mlir::OpOperand &operand, const Layout &ofOperand);

/// A shape in which the rows and the positions each have an axis to themselves, or else -1.
struct Split {
  Split(ArrayRef<Dim> whole, const Layout &layout);
  Shape shape;
  int64_t row = -1, position = -1;
};

/// Repeats `grid`, which has an element for each position or for each row, over a tensor of this shape.
Value spread(GraphBuilder &b, Value grid, ArrayRef<Dim> shape, const Layout &layout);

} // namespace pliant::padding
