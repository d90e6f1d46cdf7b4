// A matmul by a part of a matrix that only a run chooses, as a mixture of experts has.
#pragma once

#include "compiler/ir/Graph.h"

namespace pliant {

/// An operand as the columns of `matrix` from `first` on.
struct Columns {
  Value matrix;
  Dim first;
};

/// Sees through a slice that takes whole columns of a matrix, from a multiple of 16 that is not a constant. Such a
/// matrix is packed as a whole, and a kernel reads some of its panels. Any other operand is its own matrix.
Columns columnsBehind(Value operand);

} // namespace pliant
