// Reading and writing the `pliant.variant` ops of an outlined function, which Pliant.td describes.
#pragma once

#include "compiler/ir/Host.h"
#include "compiler/ir/Plan.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Throws a CompileError if the module has not been configured.
SmallVector<StringRef> targetsOf(mlir::ModuleOp module);
std::vector<AcceleratorTarget> acceleratorsOf(mlir::ModuleOp module);

/// A configuration, and the sizes for which it is meant: those at which `guard` is at least 0.
struct Variant {
  CompilationInfo info;
  Dim guard = 0;
  bool isTuned = false;
};
using Variants = SmallVector<Variant>;

/// For every target, and with those of one target next to each other.
SmallVector<host::VariantOp> variantOpsOf(mlir::func::FuncOp function);
Variants variantsOf(mlir::func::FuncOp function, StringRef target);
/// Replaces those for `target`, and puts them last. Throws a CompileError if one is illegal.
void setVariants(mlir::func::FuncOp function, StringRef target, ArrayRef<Variant> variants);

/// All that the host program knows of a variant whose code has been generated.
struct Launchable {
  std::string entry;
  Dim guard, tasks, cycles, scratch;
  SmallVector<int64_t> buffers;
  Shape sizes;
  std::string source;
  int64_t phases = 1;
};

/// At least one, in the order in which their guards are tried. `target` is the CPU's, and an accelerator ignores it.
SmallVector<Launchable> launchablesOf(mlir::func::FuncOp function, StringRef target);
Launchable launchableOf(host::VariantOp variant);
/// The variant keeps its own guard.
void setLaunchable(host::VariantOp variant, const Launchable &launchable);

/// The generated functions of one CPU target.
SmallVector<mlir::func::FuncOp> entriesFor(mlir::ModuleOp module, StringRef target);

} // namespace pliant
