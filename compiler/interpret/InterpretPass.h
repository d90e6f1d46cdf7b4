// The interpreter as a pass, which is how tests reach it.
#pragma once

#include "mlir/Pass/Pass.h"

namespace pliant {

/// `--pliant-interpret="inputs=DIR outputs=DIR"` runs the main function on 0.npy, 1.npy and so on from one folder, and
/// writes its results under such names to another. It leaves the module as it is.
std::unique_ptr<mlir::Pass> createInterpretPass();

} // namespace pliant
