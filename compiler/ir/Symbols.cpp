#include "compiler/ir/Symbols.h"

#include "compiler/support/Error.h"

#include "mlir/IR/AttrTypeSubElements.h"
#include "llvm/ADT/TypeSwitch.h"

namespace pliant {

Shape symbolsIn(Operation *op) {
  Shape symbols;
  auto addDims = [&](ArrayRef<Dim> dims) {
    for (Dim dim : dims)
      for (const Atom *leaf : dim.leaves())
        symbols.push_back(Dim::of(leaf));
  };
  auto addTypes = [&](mlir::TypeRange types) {
    for (Type type : types)
      if (auto tensor = dyn_cast<graph::TensorType>(type))
        addDims(tensor.getShape());
  };
  op->walk([&](Operation *each) {
    addTypes(each->getOperandTypes());
    addTypes(each->getResultTypes());
    for (mlir::NamedAttribute attribute : each->getAttrDictionary())
      if (auto dims = dyn_cast<graph::DimsAttr>(attribute.getValue()))
        addDims(dims.getDims());
  });
  llvm::sort(symbols, [](Dim a, Dim b) { return compare(a, b) < 0; });
  symbols.erase(llvm::unique(symbols), symbols.end());
  return symbols;
}

void renameSymbols(Operation *op, const std::unordered_map<Dim, Dim> &names) {
  // MLIR is built without exceptions, so one from the algebra waits until its walk is over.
  std::exception_ptr failure;
  auto renamed = [&](ArrayRef<Dim> dims) {
    Shape shape(dims);
    try {
      for (Dim &dim : shape)
        dim = dim.substitute([&](Dim leaf) { return names.contains(leaf) ? names.at(leaf) : leaf; });
    } catch (const CompileError &) {
      failure = std::current_exception();
    }
    return shape;
  };
  mlir::AttrTypeReplacer replacer;
  replacer.addReplacement(
      [&](graph::TensorType type) { return graph::TensorType::get(type.getElementType(), renamed(type.getShape())); });
  replacer.addReplacement(
      [&](graph::DimsAttr dims) { return graph::DimsAttr::get(dims.getContext(), renamed(dims.getDims())); });
  replacer.recursivelyReplaceElementsIn(op, /*replaceAttrs=*/true, /*replaceLocs=*/false, /*replaceTypes=*/true);
  if (failure)
    std::rethrow_exception(failure);
}

ArrayRef<Dim> symbolsDefinedBy(Operation *op) {
  return llvm::TypeSwitch<Operation *, ArrayRef<Dim>>(op)
      .Case<graph::BindOp, graph::DrawOp, graph::IfOp, graph::WhileOp>([](auto each) { return each.getSymbols(); })
      .Default(ArrayRef<Dim>());
}

Shape freeSymbolsOf(mlir::func::FuncOp function) {
  Shape symbols;
  for (unsigned position = 0; position < function.getNumArguments(); ++position)
    if (auto symbol = function.getArgAttrOfType<graph::DimsAttr>(position, kSymbolAttr))
      llvm::append_range(symbols, symbol.getDims());
  return symbols;
}

bool dependsOnConstantsAlone(Value value) {
  llvm::DenseSet<Operation *> seen;
  for (SmallVector<Value> pending{value}; !pending.empty();) {
    Operation *op = pending.pop_back_val().getDefiningOp();
    // A bad index is no fault in a branch that never runs.
    if (!op || !mlir::isPure(op) || isa<graph::GatherOp, graph::ScatterOp>(op) || !symbolsIn(op).empty())
      return false;
    if (seen.insert(op).second)
      llvm::append_range(pending, op->getOperands());
  }
  return true;
}

} // namespace pliant
