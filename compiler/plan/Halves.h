#pragma once

#include "compiler/config/Providers.h"

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Has the CPU store in 16 bits the weights of products and the tables of embeddings: those that the model has so,
/// which changes no result, and with Precision::BFloat16 all of them. Those products may then round their other
/// operand.
void halveWeights(mlir::ModuleOp module, Precision precision);

} // namespace pliant
