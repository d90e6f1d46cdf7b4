// What the kernel stage leaves in the IR for the host program.
//
// Each outlined function gets the attributes below, with an entry for each variant. The code of variant N of @f is the
// function @f.N in a nested module that is named after the target. On an accelerator it is text, in kSourcesAttr.
#pragma once

#include "compiler/ir/Host.h"
#include "compiler/ir/Indexing.h"
#include "compiler/ir/Plan.h"
#include "compiler/ir/Source.h"

namespace pliant {

/// An array of the names of the variants' targets. On the module, it has each CPU target once, and the best first.
inline constexpr llvm::StringLiteral kTargetsAttr = "pliant.targets";
/// On the module: an array of the accelerators' targets, if there are any.
inline constexpr llvm::StringLiteral kAcceleratorsAttr = "pliant.accelerators";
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
/// On an accelerator, arrays of: the code, which is empty for a library call; the Dims that it takes in place of the
/// symbols; and how many times in a row it is launched. Its tasks are workgroups, which share one scratch.
inline constexpr llvm::StringLiteral kSourcesAttr = "pliant.sources", kSizesAttr = "pliant.sizes",
                                     kPhasesAttr = "pliant.phases";

/// All but the main function.
SmallVector<mlir::func::FuncOp> outlinedFunctions(mlir::ModuleOp module);
SmallVector<mlir::func::FuncOp> functionsOn(mlir::ModuleOp module, Device device);

/// These throw a CompileError if the pass that sets the attribute has not run.
ArrayRef<Dim> kernelDims(mlir::func::FuncOp function, StringRef attribute);
SmallVector<CompilationInfo> variantsOf(mlir::func::FuncOp function);
SmallVector<StringRef> targetsOf(Operation *functionOrModule);
std::vector<AcceleratorTarget> acceleratorsOf(mlir::ModuleOp module);

/// A configuration, and the sizes for which it is meant: those at which `guard` is at least 0.
struct Variant {
  CompilationInfo info;
  Dim guard = 0;
};

/// Those that it has already.
SmallVector<Variant> givenVariants(mlir::func::FuncOp function);
/// `targets` has an entry for each. Throws a CompileError if one is illegal.
void setVariants(mlir::func::FuncOp function, ArrayRef<Variant> variants, ArrayRef<StringRef> targets);
void setKernelDims(mlir::func::FuncOp function, StringRef attribute, ArrayRef<Dim> dims);

/// All that the host program knows of a variant.
struct Launchable {
  std::string entry;
  Dim guard, tasks, cycles, scratch;
  ArrayRef<int64_t> buffers;
  ArrayRef<Dim> sizes; ///< The integers that the code takes.
};
/// At least one, in the order in which their guards are tried. `target` is the CPU's, and an accelerator ignores it.
SmallVector<Launchable> launchablesOf(mlir::func::FuncOp function, StringRef target);

std::string entryName(mlir::func::FuncOp function, size_t variant);
/// The generated functions of one target.
SmallVector<mlir::func::FuncOp> entriesFor(mlir::ModuleOp module, StringRef target);

/// The value that an outlined function returns.
Value returnedBy(mlir::func::FuncOp function);
/// The value that it computes: that one, or the part that it inserts into that.
Value resultOf(mlir::func::FuncOp function);
/// The element of the returned value that is element `index` of the computed one.
Dim returnedOffset(mlir::func::FuncOp function, ArrayRef<Dim> index);
/// The op that picks the generator: attention, or else a contraction or a sequential op. Null if there is none.
Operation *findAnchor(mlir::func::FuncOp function);
/// The one element of `result` that an element of `anchor` feeds.
Index indexAfterEpilogue(Value anchor, Value result, ArrayRef<Dim> index);

/// The ops that may report a fault, in the order in which KernelStatus numbers them.
SmallVector<Operation *> faultSites(mlir::func::FuncOp function);

} // namespace pliant
