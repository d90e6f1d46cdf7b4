// What the kernel stage leaves in the IR for the host program.
//
// Each outlined function gets the attributes below, with an entry for each variant. The code of variant N of @f is the
// function @f.N in a nested module that is named after the target.
#pragma once

#include "compiler/ir/Host.h"
#include "compiler/ir/Source.h"

namespace pliant {

/// The target's name.
inline constexpr llvm::StringLiteral kTargetAttr = "pliant.target";
/// An array of #pliant.compilation_info.
inline constexpr llvm::StringLiteral kVariantsAttr = "pliant.variants";
/// Dims. The first variant whose guard is at least 0 runs; the last one's is 0.
inline constexpr llvm::StringLiteral kGuardsAttr = "pliant.guards";
/// Dims, which mean what the fields of Variant do in runtime/format/artifact.fbs.
inline constexpr llvm::StringLiteral kTasksAttr = "pliant.tasks";
inline constexpr llvm::StringLiteral kCyclesAttr = "pliant.cycles";
inline constexpr llvm::StringLiteral kScratchAttr = "pliant.scratch";
/// An array of i64 arrays: the launch's operands that the code takes, by position and in order.
inline constexpr llvm::StringLiteral kBuffersAttr = "pliant.buffers";
/// Dims: the symbols that the code takes, in order.
inline constexpr llvm::StringLiteral kSymbolsAttr = "pliant.symbols";

/// All but the main function.
SmallVector<mlir::func::FuncOp> outlinedFunctions(mlir::ModuleOp module);

/// These throw a CompileError if the pass that sets the attribute has not run.
ArrayRef<Dim> kernelDims(mlir::func::FuncOp function, StringRef attribute);
ArrayRef<int64_t> buffersOf(mlir::func::FuncOp function, size_t variant);
SmallVector<CompilationInfo> variantsOf(mlir::func::FuncOp function);

std::string entryName(mlir::func::FuncOp function, size_t variant);

/// The ops that may report a fault, in the order in which KernelStatus numbers them.
SmallVector<Operation *> faultSites(mlir::func::FuncOp function);

} // namespace pliant
