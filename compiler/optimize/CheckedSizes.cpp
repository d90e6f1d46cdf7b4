#include "compiler/optimize/CheckedSizes.h"

#include "compiler/ir/Symbols.h"

#include "mlir/IR/AttrTypeSubElements.h"

namespace pliant {

static Dim replaceAtom(Dim dim, const Atom *atom, Dim replacement) {
  Dim sum = 0;
  for (const Term &term : dim.terms()) {
    Dim part = term.coefficient;
    for (const Atom *factor : term.factors)
      part = part * (factor == atom     ? replacement
                     : factor->isLeaf() ? Dim::of(factor)
                                        : apply(factor->kind, replaceAtom(factor->a, atom, replacement),
                                                replaceAtom(factor->b, atom, replacement)));
    sum = sum + part;
  }
  return sum;
}

bool replaceCheckedSize(mlir::func::FuncOp main, Dim size, Dim simpler) {
  // All the checks of a phase run before its kernels.
  auto endsSearch = [&](Operation &op) {
    auto check = dyn_cast<graph::CheckOp>(op);
    return check ? check.getCondition()[0] == -abs(size - simpler) : !symbolsDefinedBy(&op).empty();
  };
  auto found = llvm::find_if(main.front(), endsSearch);
  if (!size.atom() || size.isSymbol() || size == simpler || found == main.front().end() || !isa<graph::CheckOp>(*found))
    return false;

  auto replaced = [&](ArrayRef<Dim> dims) {
    return llvm::map_to_vector(dims, [&](Dim dim) { return replaceAtom(dim, size.atom(), simpler); });
  };
  mlir::AttrTypeReplacer replacer;
  replacer.addReplacement(
      [&](graph::TensorType type) { return graph::TensorType::get(type.getElementType(), replaced(type.getShape())); });
  replacer.addReplacement(
      [&](graph::DimsAttr dims) { return graph::DimsAttr::get(dims.getContext(), replaced(dims.getDims())); });
  main.walk([&](Operation *op) {
    if (!isa<graph::CheckOp>(op))
      replacer.replaceElementsIn(op, /*replaceAttrs=*/true, /*replaceLocs=*/false, /*replaceTypes=*/true);
  });
  return true;
}

} // namespace pliant
