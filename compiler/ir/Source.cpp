#include "compiler/ir/Source.h"

#include "compiler/support/Error.h"

#include "llvm/ADT/SetVector.h"

namespace pliant {
namespace {

llvm::SetVector<mlir::NameLoc> nodesBehind(Location location) {
  llvm::SetVector<mlir::NameLoc> nodes;
  location->walk([&](Location each) {
    if (auto node = dyn_cast<mlir::NameLoc>(each); node && isa<mlir::NameLoc>(node.getChildLoc()))
      nodes.insert(node);
    return mlir::WalkResult::advance();
  });
  return nodes;
}

} // namespace

mlir::func::FuncOp mainOf(mlir::ModuleOp module) {
  auto main = module.lookupSymbol<mlir::func::FuncOp>(kMainFunction);
  if (!main || main.isExternal())
    throw CompileError("the IR defines no function @main");
  return main;
}

std::string portElementName(mlir::DictionaryAttr attributes, graph::TensorType type) {
  auto name = attributes.getAs<mlir::StringAttr>(kPortTypeAttr);
  return name ? name.str() : formatElement(type.getElementType());
}

Location nodeLocation(mlir::MLIRContext *context, StringRef name, StringRef type) {
  return mlir::NameLoc::get(mlir::StringAttr::get(context, name),
                            mlir::NameLoc::get(mlir::StringAttr::get(context, type)));
}

SmallVector<std::string> nodeNames(Location location) {
  SmallVector<std::string> names;
  for (mlir::NameLoc node : nodesBehind(location))
    names.push_back(node.getName().str());
  return names;
}

std::string describeNode(Location location) {
  auto nodes = nodesBehind(location);
  if (nodes.empty())
    return "the model";
  mlir::NameLoc node = nodes.front();
  return cast<mlir::NameLoc>(node.getChildLoc()).getName().str() + " (node '" + node.getName().str() + "')";
}

} // namespace pliant
