#include "compiler/ir/Kernels.h"

#include "compiler/support/Error.h"

namespace pliant {
namespace {

template <typename Attr>
Attr requireAttr(mlir::func::FuncOp function, StringRef name) {
  if (auto attribute = function->getAttrOfType<Attr>(name))
    return attribute;
  throw CompileError("function @" + function.getName().str() + " lacks " + name.str() + ", which an earlier pass sets");
}

} // namespace

SmallVector<mlir::func::FuncOp> outlinedFunctions(mlir::ModuleOp module) {
  return llvm::filter_to_vector(module.getOps<mlir::func::FuncOp>(),
                                [](mlir::func::FuncOp function) { return function.getName() != kMainFunction; });
}

ArrayRef<Dim> kernelDims(mlir::func::FuncOp function, StringRef attribute) {
  return requireAttr<graph::DimsAttr>(function, attribute).getDims();
}

SmallVector<CompilationInfo> variantsOf(mlir::func::FuncOp function) {
  SmallVector<CompilationInfo> variants;
  for (mlir::Attribute variant : requireAttr<mlir::ArrayAttr>(function, kVariantsAttr))
    if (auto info = dyn_cast<host::CompilationInfoAttr>(variant))
      variants.push_back(info.getValue());
  ArrayRef<Dim> guards = kernelDims(function, kGuardsAttr);
  if (variants.empty() || variants.size() != guards.size() || guards.back() != 0)
    throw CompileError("function @" + function.getName().str() +
                       " needs a compilation_info for each guard, and 0 as its last guard");
  return variants;
}

SmallVector<StringRef> targetsOf(Operation *functionOrModule) {
  auto names = functionOrModule->getAttrOfType<mlir::ArrayAttr>(kTargetsAttr);
  if (!names || names.empty() || !llvm::all_of(names, llvm::IsaPred<mlir::StringAttr>))
    throw CompileError("the IR is past configuration, but names no target");
  return llvm::to_vector(names.getAsValueRange<mlir::StringAttr>());
}

SmallVector<Launchable> launchablesOf(mlir::func::FuncOp function, StringRef target) {
  SmallVector<Launchable> variants;
  for (auto [number, each] : llvm::enumerate(
           llvm::zip(targetsOf(function), kernelDims(function, kGuardsAttr), kernelDims(function, kTasksAttr),
                     kernelDims(function, kCyclesAttr), kernelDims(function, kScratchAttr),
                     requireAttr<mlir::ArrayAttr>(function, kBuffersAttr))))
    if (auto [name, guard, tasks, cycles, scratch, buffers] = each; name == target)
      variants.push_back({entryName(function, number), guard, tasks, cycles, scratch,
                          cast<mlir::DenseI64ArrayAttr>(buffers).asArrayRef()});
  if (variants.empty() || variants.back().guard != 0)
    throw CompileError("function @" + function.getName().str() + " needs a variant for " + target.str() +
                       " whose guard is 0");
  return variants;
}

SmallVector<mlir::func::FuncOp> entriesFor(mlir::ModuleOp module, StringRef target) {
  auto code = module.lookupSymbol<mlir::ModuleOp>(target);
  return code ? llvm::to_vector(code.getOps<mlir::func::FuncOp>()) : SmallVector<mlir::func::FuncOp>();
}

std::string entryName(mlir::func::FuncOp function, size_t variant) {
  return function.getName().str() + "." + std::to_string(variant);
}

SmallVector<Operation *> faultSites(mlir::func::FuncOp function) {
  return llvm::filter_to_vector(llvm::make_pointer_range(function.front()),
                                llvm::IsaPred<graph::GatherOp, graph::ScatterOp>);
}

} // namespace pliant
