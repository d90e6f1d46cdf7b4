#pragma once

#include "compiler/analysis/Product.h"
#include "compiler/backend/cpu/dot/Tile.h"

namespace pliant::cpu {

/// A product, with the formats that its operands have in memory. A step of bytes or of bfloat16 is a word of them.
struct StoredProduct : Product {
  /// Without `mayHalve`, the weights are taken as f32 whatever the op says.
  explicit StoredProduct(Operation *op, bool mayHalve = true);

  /// The steps from one panel of packed weights to the next. Panels that are read together and lie a multiple of 32 KiB
  /// apart compete for the same cache sets, which costs up to a third of memory's bandwidth.
  Dim pitch() const { return steps() + (mod(steps(), 512) == 0 ? 9 : 0); }
  Dim panels() const { return ceilDiv(columns, kPanel); }
  /// The same, and the first that the product reads, for `weights` packed as a whole.
  Dim packedPanels() const { return weights == right ? panels() : ceilDiv(shapeOf(weights).back(), kPanel); }
  Dim firstPanel(ArrayRef<Dim> batchIndex) const;
  /// How many packed weights take the room of one sum.
  int64_t compression() const { return half ? 2 : group; }

  /// `right` is the columns of `weights` from `firstColumn` on, and nearly always all of them: see analysis/Columns.h.
  Value weights;
  Dim firstColumn;
  Type sum;
  Type half; ///< The type that packing narrows the weights to. Null if it does not.
  Format leftFormat = Format::Own, rightFormat = Format::Own;
  /// The steps of the packed bytes that can be summed in 16 bits, and room for the patches that this takes: see
  /// Patches.h.
  int64_t shortSteps = 0, patches = 0;
};

} // namespace pliant::cpu
