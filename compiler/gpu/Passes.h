// The kernel stage for accelerators. compiler/ir/Kernels.h says what it leaves in the IR.
#pragma once

#include "compiler/ir/Kernels.h"
#include "compiler/ir/Moves.h"

namespace pliant {

/// Gives each function on an accelerator variants for the target of its own device: those that it has already, or else
/// those that the heuristic picks. Throws a CompileError if that device has no target.
void configureDeviceKernels(mlir::ModuleOp module, std::span<const AcceleratorTarget> targets);

/// For the tuner: the legal moves from a configuration of a function on an accelerator.
void offerDeviceMoves(Moves &moves, mlir::func::FuncOp function);

/// Writes each variant as text that both OpenCL and CUDA compile, or as a library call.
void generateDeviceKernels(mlir::ModuleOp module);

/// Whether a variant is a library's, for which the last one runs if the library cannot.
bool hasStandIn(ArrayRef<CompilationInfo> variants, size_t number);

/// What the text of a variant calls its kernel.
std::string deviceEntryName(mlir::func::FuncOp function, size_t variant);

/// What must precede any of that text.
std::string preludeFor(Device device);

} // namespace pliant
