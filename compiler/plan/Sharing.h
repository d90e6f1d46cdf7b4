#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Makes one outlined function of several that differ only in where they slice their parameters, where they insert
/// their results, and which nodes their faults name. So the steps of an unrolled loop are compiled once.
void shareKernels(mlir::ModuleOp module);

} // namespace pliant
