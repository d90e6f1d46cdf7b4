// A matmul, attention or convolution seen as a batch of matrix products, [rows, taps*depth] times [taps*depth,
// columns].
//
// A convolution's rows are its output pixels and its batch is its groups. Each tap is a run of `depth` input elements.
// In a byte product, positions and steps count words of four, and with bfloat16 weights, words of two.
#pragma once

#include "compiler/kernel/Tile.h"

namespace pliant::kernel {

struct Product {
  /// Without `mayHalve`, the weights are taken as f32 whatever the op says.
  explicit Product(Operation *op, bool mayHalve = true);

  Index resultIndex(ArrayRef<Dim> batchIndex, Dim row, Dim column) const;
  /// `step` counts through taps and depth together.
  Index rightIndex(ArrayRef<Dim> batchIndex, Dim step, Dim column, int64_t member = 0) const;
  /// Where one tap of one row starts in the left operand. For a convolution it may lie in the padding.
  Index leftIndex(ArrayRef<Dim> batchIndex, Dim row, ArrayRef<Dim> tap, Dim position) const;

  Dim steps() const { return product(taps) * depth; }
  /// The steps from one panel of packed weights to the next. Panels that are read together and lie a multiple of 32 KiB
  /// apart compete for the same cache sets, which costs up to a third of memory's bandwidth.
  Dim pitch() const { return steps() + (mod(steps(), 512) == 0 ? 9 : 0); }
  /// How many vectors each of a step's becomes, where the weights are widened.
  int64_t members() const { return group > 1 ? 2 : 1; }
  Dim panels() const { return ceilDiv(columns, kPanel); }
  /// The same, and the first that the product reads, for `weights` packed as a whole.
  Dim packedPanels() const { return weights == right ? panels() : ceilDiv(shapeOf(weights).back(), kPanel); }
  Dim firstPanel(ArrayRef<Dim> batchIndex) const;

  Operation *op;
  Value left, right;
  /// `right` is the columns of `weights` from `firstColumn` on, and nearly always all of them: see ir/Columns.h.
  Value weights;
  Dim firstColumn;
  bool isBytes;
  Type half;     ///< The type of the packed weights, if that is bf16 or f16.
  int64_t group; ///< The elements in a step.
  Shape batch, taps;
  Dim rows, columns, depth;
};

} // namespace pliant::kernel
