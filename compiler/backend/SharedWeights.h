#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Stores once the weights that several branches lay out alike, as those of a merged decoder do. And where a CPU kernel
/// gathers from a table that a matmul holds in its own layout, as a tied output layer does, has the gather read that
/// layout. The weights must have been packed.
void shareWeights(mlir::ModuleOp module);

} // namespace pliant
