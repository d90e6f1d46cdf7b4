// The ops other than attention that read only some positions of a tensor.
#pragma once

#include "compiler/optimize/padding/Sequence.h"

namespace pliant::padding {

/// A grid, built just before the op, outside which it would give the same if the operand were 0. Null if it may read
/// any position. A product with 0 counts as no read, although it would pass on a NaN.
Value positionsPooledBy(mlir::OpOperand &use, const Layout &layout, const Sequence &sequence);

} // namespace pliant::padding
