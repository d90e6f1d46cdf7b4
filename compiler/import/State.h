#pragma once

#include "compiler/config/Providers.h"
#include "compiler/import/Tensor.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace pliant::importer {

/// The ports of a model, with their values as its nodes see them.
struct Ports {
  Texts inputNames, outputNames;
  Tensors inputs;
};

/// Tells the emitter's InputSizes which sizes the uses of --state lengthen. It comes before any node is imported.
void noteStateLengths(Emitter &emitter, const Ports &ports, const Texts &declarations);

/// Applies the uses of --state, while `main` returns values of these `types` that are still to be encoded. A cache then
/// arrives with room to spare, and its output holds only what is new.
void declareState(Emitter &emitter, mlir::func::FuncOp main, const Ports &ports, ArrayRef<DataType> types,
                  const Texts &declarations);

} // namespace pliant::importer
