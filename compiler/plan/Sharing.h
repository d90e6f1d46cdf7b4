#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Makes one outlined function of several that differ only in scalars that they add or multiply by, where they slice
/// their parameters, where they insert their results, and which nodes their faults name. So the layers of a quantised
/// model are compiled once, as are the steps of an unrolled loop.
void shareKernels(mlir::ModuleOp module);

} // namespace pliant
