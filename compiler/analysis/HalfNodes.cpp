#include "compiler/analysis/HalfNodes.h"

#include "compiler/ir/Source.h"

namespace pliant {

Type halfFor(Operation *op, Precision precision) {
  if (precision == Precision::Float16)
    return mlir::Float16Type::get(op->getContext());
  if (precision == Precision::BFloat16)
    return mlir::BFloat16Type::get(op->getContext());
  auto module = op->getParentOfType<mlir::ModuleOp>();
  auto nodes = module ? module->getAttrOfType<mlir::DictionaryAttr>(kHalfNodesAttr) : nullptr;
  if (!nodes)
    return {};
  auto types = llvm::map_to_vector(nodeNames(op->getLoc()),
                                   [&](const std::string &name) { return nodes.getAs<mlir::TypeAttr>(name); });
  return !types.empty() && types.front() && llvm::all_equal(types) ? types.front().getValue() : Type();
}

} // namespace pliant
