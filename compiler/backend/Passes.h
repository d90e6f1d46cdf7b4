// The stages `configure` and `kernel`, for every device. What they leave in the IR is each function's
// `pliant.variant`s.
#pragma once

#include "compiler/backend/Moves.h"
#include "compiler/config/Target.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Gives each outlined function variants for each target of its device: those that it has already, or else those that
/// the heuristic picks. The best CPU comes first. Throws a CompileError if a device has no target.
void configureKernels(mlir::ModuleOp module, std::span<const Target> cpus,
                      std::span<const AcceleratorTarget> accelerators);

/// For the tuner: the legal moves from a configuration of a function.
void offerMoves(Moves &moves, mlir::func::FuncOp function, const Target &target);
/// Adds variants that never run, so that the weights are kept in every form that those moves can lead to.
void keepEveryForm(mlir::ModuleOp module, const Target &target);

/// Makes calls pass their weights in the layout that the variants ask for.
void packWeights(mlir::ModuleOp module);

/// Writes each variant: as a function of `scf`, `vector`, `arith` and `math` ops on LLVM pointers, as text that both
/// OpenCL and CUDA compile, or as a library call.
void generateKernels(mlir::ModuleOp module);

/// Adds the dialects that generated code needs, and what lowers them.
void registerKernelDialects(mlir::DialectRegistry &registry);

} // namespace pliant
