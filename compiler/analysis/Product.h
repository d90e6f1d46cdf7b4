// A matmul, attention or convolution seen as a batch of matrix products, [rows, taps*depth] times [taps*depth,
// columns]. A convolution's rows are its output pixels and its batch is its groups. Each tap is a run of `depth` input
// positions.
#pragma once

#include "compiler/analysis/Indexing.h"

namespace pliant {

struct Product {
  explicit Product(Operation *op);

  Index resultIndex(ArrayRef<Dim> batchIndex, Dim row, Dim column) const;
  /// `step` counts through taps and depth together.
  Index rightIndex(ArrayRef<Dim> batchIndex, Dim step, Dim column, int64_t member = 0) const;
  /// Where one tap of one row starts in the left operand. For a convolution it may lie in the padding.
  Index leftIndex(ArrayRef<Dim> batchIndex, Dim row, ArrayRef<Dim> tap, Dim position) const;
  Dim steps() const { return product(taps) * depth; }

  Operation *op;
  Value left, right;
  int64_t group = 1; ///< The elements that count as one position or step, since they are multiplied together.
  Shape batch, taps;
  Dim rows, columns, depth;
};

} // namespace pliant
