// Loops, for the operators that need one.
#pragma once

#include "compiler/import/Tensor.h"

namespace pliant::importer {

/// What one trip gives.
struct Trip {
  Tensors state;          ///< For the next trip. Element types and ranks stay; sizes may change.
  Tensors rows;           ///< Each is stacked along a new first axis, and has the same shape on every trip.
  Dim goesOn = 1;         ///< 0 or 1.
  bool joinsRows = false; ///< The rows are joined along their own first axis instead, whose size may change.
};

struct Looped {
  Tensors state, stacked;
};

/// Makes at most `most` trips, and none unless `starts` is 1. `body` gets the trip's number, which it may take to be
/// below `most`. It is called again for as long as more sizes turn out to change, so nothing that it makes may be kept.
/// Labels are passed on.
Looped repeat(Emitter &emitter, Dim most, ArrayRef<Tensor> initial,
              llvm::function_ref<Trip(Dim number, const Tensors &state)> body, Dim starts = 1);

/// The symbols that mean nothing outside `block`.
Shape symbolsOwnedBy(mlir::Block &block);
bool usesAny(Dim size, ArrayRef<Dim> symbols);

} // namespace pliant::importer
