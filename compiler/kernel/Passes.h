// The kernel stage. compiler/ir/Kernels.h says what it leaves in the IR.
#pragma once

#include "compiler/config/Target.h"
#include "compiler/ir/Moves.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Gives each outlined function on the CPU variants for each target: those that it has already, or else those that the
/// heuristic picks. The best target comes first.
void configureKernels(mlir::ModuleOp module, std::span<const Target> targets);

/// For the tuner: the legal moves from a configuration of a function on the CPU.
void offerMoves(Moves &moves, mlir::func::FuncOp function, const Target &target);
/// Adds variants that never run, so that the weights are kept in every form that those moves can lead to. There must be
/// one target.
void keepEveryForm(mlir::ModuleOp module, const Target &target);

/// Makes calls pass their weights in the layout that the variants ask for.
void packWeights(mlir::ModuleOp module);

/// Writes each variant as a function of `scf`, `vector`, `arith` and `math` ops on LLVM pointers.
void generateKernels(mlir::ModuleOp module);

/// Adds the dialects that generated code needs, and what lowers them.
void registerKernelDialects(mlir::DialectRegistry &registry);

} // namespace pliant
