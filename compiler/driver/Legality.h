#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// What the module lacks, or has too much of, for one that has been through `stage` of Pliant's own pipeline. Empty if
/// it is legal, or if there is no such stage. The module has passed MLIR's verifier, which checks each op by itself.
std::string whyIllegalAfter(llvm::StringRef stage, mlir::ModuleOp module);

} // namespace pliant
