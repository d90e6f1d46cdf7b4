// Which element of an operand an op reads, as Dims over loop indices. Fusion and the kernel generators share this.
#pragma once

#include "compiler/ir/Graph.h"

namespace pliant {

/// A position in a tensor: a Dim for each axis.
using Index = SmallVector<Dim>;

/// A loop index for each axis, named `i0`, `i1` and so on. An axis of size 1 gets 0.
Index loopIndex(ArrayRef<Dim> shape);

/// The row-major offset, in elements.
Dim offsetOf(ArrayRef<Dim> index, ArrayRef<Dim> shape);
/// The inverse of offsetOf.
Index indexAt(Dim offset, ArrayRef<Dim> shape);
Index reshapeIndex(ArrayRef<Dim> index, ArrayRef<Dim> from, ArrayRef<Dim> to);

bool usesLeaf(ArrayRef<Dim> index, Dim leaf);

/// Whether each step of an op depends on the one before, so that it is always the root of its kernel.
bool isSequential(Operation *op);

/// The element of `operand` behind element `index` of its op, which is a view, map, unpack, pad or concat. For the last
/// two it may lie outside the operand, which then does not contribute.
Index operandIndex(mlir::OpOperand &operand, ArrayRef<Dim> index);

/// The element of a map, reshape or transpose that element `index` of an operand goes to.
Index resultIndex(Operation *op, ArrayRef<Dim> index);

struct Element {
  Value tensor;
  Index index;
};

/// Looks through views to the tensor that really holds an element.
Element skipViews(Element element);

} // namespace pliant
