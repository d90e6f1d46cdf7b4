// What the kernel stage leaves in the IR for the host program.
//
// Each outlined function gets the attributes below, with an entry for each variant. The code of variant N of @f is the
// function @f.N in a nested module that is named after the target.
#pragma once

#include "compiler/ir/Host.h"
#include "compiler/ir/Source.h"

namespace pliant {

/// An array of the names of the variants' targets. On the module, it has each target once, and the best first.
inline constexpr llvm::StringLiteral kTargetsAttr = "pliant.targets";
/// An array of #pliant.compilation_info.
inline constexpr llvm::StringLiteral kVariantsAttr = "pliant.variants";
/// Dims. Of a target's variants, the first whose guard is at least 0 runs; the last one's is 0.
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
SmallVector<CompilationInfo> variantsOf(mlir::func::FuncOp function);
SmallVector<StringRef> targetsOf(Operation *functionOrModule);

/// All that the host program knows of a variant.
struct Launchable {
  std::string entry;
  Dim guard, tasks, cycles, scratch;
  ArrayRef<int64_t> buffers;
};
/// At least one, in the order in which their guards are tried.
SmallVector<Launchable> launchablesOf(mlir::func::FuncOp function, StringRef target);

std::string entryName(mlir::func::FuncOp function, size_t variant);
/// The generated functions of one target.
SmallVector<mlir::func::FuncOp> entriesFor(mlir::ModuleOp module, StringRef target);

/// The ops that may report a fault, in the order in which KernelStatus numbers them.
SmallVector<Operation *> faultSites(mlir::func::FuncOp function);

} // namespace pliant
