// Skipping padding changes the shapes in a kernel, and so its signature, but not how it is best tuned. So an entry of a
// tuning file that was made with padding kept applies to the kernel that computes the same node without it.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/SetVector.h"

namespace pliant {

/// Notes in `module` the signatures of `padded`, which is the same model planned with its padding kept.
void notePaddedSignatures(mlir::ModuleOp module, mlir::ModuleOp padded);

/// Of the kernels that it stands for, if they were noted.
llvm::SetVector<llvm::StringRef> paddedSignaturesOf(mlir::func::FuncOp function);

} // namespace pliant
