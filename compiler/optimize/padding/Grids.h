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

/// True all along each row in which `grid` is true somewhere.
inline Value wholeRows(GraphBuilder &b, Value grid, Dim length) {
  return b.broadcast(b.reduce(graph::Combiner::Max, grid, 1), {shapeOf(grid)[0], length});
}

} // namespace pliant::padding
