// How the ops of one kernel are reached from an element of its result. Fusion decides by this what may share a kernel,
// and the generators what to hoist and which way to lay their vectors.
#pragma once

#include "compiler/analysis/Indexing.h"

#include "llvm/ADT/MapVector.h"

namespace pliant {

struct Access {
  Index index;
  /// Only maps, reshapes and transposes lie on the way, so each element feeds exactly one of the result.
  bool oneToOne = true;
  /// The same element is wanted for many of the result.
  bool repeated = false;
  /// A pad, concat, gather or window lies on the way, so the index may be out of range where it is not used.
  bool conditional = false;
  /// Inside the loop of a reduction or window.
  bool nested = false;
};

/// The distinct elements at which one value is read.
struct Accesses : SmallVector<Access, 1> {
  void add(const Access &access);
};

/// The access to `operand` that `access` to its op's result causes; not for contractions and sequential ops. A
/// reduction's loop takes the name of the same axis in `root` where it can, so that two passes over a row agree.
Access operandAccess(mlir::OpOperand &operand, const Access &access, ArrayRef<Dim> root);

/// The accesses to everything that element `root.index` of `root.tensor` is computed from, short of `stop`'s operands.
llvm::MapVector<Value, Accesses> collectAccesses(const Element &root, Operation *stop = nullptr);

/// Which axes of the result a reduction depends on, if a loop over just those computes each of its elements once.
std::optional<SmallVector<bool>> hoistingAxes(const Access &access, ArrayRef<Dim> root);

} // namespace pliant
