#include "compiler/import/Exits.h"

#include "compiler/import/Loop.h"

namespace pliant::importer {
namespace {

/// The operands of the yields behind `use`, if there are any.
SmallVector<mlir::OpOperand *> yieldsBehind(mlir::OpOperand &use) {
  auto branch = use.get().getDefiningOp<graph::IfOp>();
  if (!branch || !use.get().hasOneUse())
    return {};
  return llvm::map_to_vector(branch->getRegions(), [&](mlir::Region &arm) {
    return &arm.front().getTerminator()->getOpOperand(cast<mlir::OpResult>(use.get()).getResultNumber());
  });
}

/// The size that is `first` after the first arm and `second` after the other.
Dim sizeAfter(Emitter &emitter, graph::IfOp branch, Dim first, Dim second) {
  if (first == second && !usesAny(first, symbolsOwnedBy(branch.getThenRegion().front())))
    return first;
  auto one = cast<graph::YieldOp>(branch.getThenRegion().front().getTerminator()),
       other = cast<graph::YieldOp>(branch.getElseRegion().front().getTerminator());
  for (auto [symbol, a, c] : llvm::zip(branch.getSymbols(), one.getSizes(), other.getSizes()))
    if (a == first && c == second)
      return symbol;
  auto with = [&](ArrayRef<Dim> sizes, Dim more) {
    Shape all(sizes);
    all.push_back(more);
    return emitter.getAttr<graph::DimsAttr>(all);
  };
  Dim symbol = Dim::symbol(emitter.uniqueName("state.size"));
  branch.setSymbolsAttr(with(branch.getSymbols(), symbol));
  one.setSizesAttr(with(one.getSizes(), first));
  other.setSizesAttr(with(other.getSizes(), second));
  return symbol;
}

} // namespace

SmallVector<mlir::OpOperand *> exitsOf(mlir::OpOperand &result) {
  SmallVector<mlir::OpOperand *> exits;
  for (mlir::OpOperand *yielded : yieldsBehind(result))
    exits.append(exitsOf(*yielded));
  return exits.empty() ? SmallVector{&result} : exits;
}

void retypeBranches(Emitter &emitter, mlir::OpOperand &result) {
  SmallVector<mlir::OpOperand *> arms = yieldsBehind(result);
  if (arms.empty())
    return;
  for (mlir::OpOperand *arm : arms)
    retypeBranches(emitter, *arm);
  Value value = result.get();
  Shape shape;
  for (auto [first, second] : llvm::zip_equal(shapeOf(arms[0]->get()), shapeOf(arms[1]->get())))
    shape.push_back(sizeAfter(emitter, value.getDefiningOp<graph::IfOp>(), first, second));
  value.setType(graph::TensorType::get(elementOf(value), shape));
}

} // namespace pliant::importer
