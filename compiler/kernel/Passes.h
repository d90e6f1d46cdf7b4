// The kernel stage. compiler/ir/Kernels.h says what it leaves in the IR.
#pragma once

#include "compiler/config/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Gives each outlined function a target, and each that has no variants yet those that the heuristic picks.
void configureKernels(mlir::ModuleOp module, const Target &target);

/// Makes calls pass their weights in the layout that the variants ask for.
void packWeights(mlir::ModuleOp module);

/// Writes each variant as a function of `scf`, `vector`, `arith` and `math` ops on LLVM pointers.
void generateKernels(mlir::ModuleOp module);

/// Adds the dialects that generated code needs, and what lowers them.
void registerKernelDialects(mlir::DialectRegistry &registry);

} // namespace pliant
