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

ArrayRef<int64_t> buffersOf(mlir::func::FuncOp function, size_t variant) {
  return cast<mlir::DenseI64ArrayAttr>(requireAttr<mlir::ArrayAttr>(function, kBuffersAttr)[variant]).asArrayRef();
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

std::string entryName(mlir::func::FuncOp function, size_t variant) {
  return function.getName().str() + "." + std::to_string(variant);
}

SmallVector<Operation *> faultSites(mlir::func::FuncOp function) {
  return llvm::filter_to_vector(llvm::make_pointer_range(function.front()),
                                llvm::IsaPred<graph::GatherOp, graph::ScatterOp>);
}

} // namespace pliant
