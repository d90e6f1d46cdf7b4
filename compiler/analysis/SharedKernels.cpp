#include "compiler/analysis/SharedKernels.h"

#include "compiler/analysis/Outlined.h"

namespace pliant {

ArrayRef<Dim> offsetsOf(Operation *functionOrLaunch) {
  auto offsets = functionOrLaunch->getAttrOfType<graph::DimsAttr>(kOffsetsAttr);
  return offsets ? offsets.getDims() : ArrayRef<Dim>();
}

Dim atLaunch(Operation *launch, mlir::func::FuncOp function, Dim dim) {
  for (auto [symbol, value] : llvm::zip(offsetsOf(function), offsetsOf(launch)))
    dim = dim.substitute(symbol, value);
  return dim;
}

SmallVector<std::string> faultsAt(Operation *launch, mlir::func::FuncOp function) {
  if (auto own = launch->getAttrOfType<mlir::ArrayAttr>(kFaultsAttr))
    return llvm::map_to_vector(own.getAsValueRange<mlir::StringAttr>(), std::mem_fn(&StringRef::str));
  return llvm::map_to_vector(faultSites(function), [](Operation *site) { return describeNode(site->getLoc()); });
}

} // namespace pliant
