// Sums up a mask of any shape as a *grid*: a boolean for each position of each row.
#pragma once

#include "compiler/optimize/MaskBuilder.h"
#include "compiler/optimize/padding/Layout.h"

namespace pliant::padding {

/// True at least at the positions where `x != 0` is `sense` for some element.
Value positionsWhere(MaskBuilder &b, Value x, bool sense, const Layout &layout);

/// The same, but it takes any condition on sizes alone, such as a causal mask, to hold. Null unless what is left tells
/// positions apart by the model's inputs.
Value keptPositions(MaskBuilder &b, Value x, bool sense, const Layout &layout);

/// Without the positions that come from a cache.
inline Value ownPositions(GraphBuilder &b, Value grid, const Layout &layout) {
  return b.slice(grid, {0, layout.cached}, {layout.row.extent, layout.position.extent - layout.cached});
}

/// `x`, with 0 at the positions where `grid` is false.
inline Value zeroOutside(GraphBuilder &b, Value grid, Value x, const Layout &layout) {
  Value isKept = spread(b, b.broadcast(grid, layout.grid()), shapeOf(x), layout);
  return b.map(graph::Function::Select, {isKept, x, b.full(elementOf(x), shapeOf(x), 0)});
}

/// True all along each row in which `grid` is true somewhere.
inline Value wholeRows(GraphBuilder &b, Value grid, Dim length) {
  return b.broadcast(b.reduce(graph::Combiner::Max, grid, 1), {shapeOf(grid)[0], length});
}

} // namespace pliant::padding
