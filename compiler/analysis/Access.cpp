#include "compiler/analysis/Access.h"

#include "compiler/analysis/Pairs.h"

namespace pliant {
namespace {

/// A loop index that neither `index` nor another axis of the result uses.
Dim unusedIndex(Dim extent, ArrayRef<Dim> index) {
  for (int number = 0;; ++number)
    if (Dim leaf = Dim::index("r" + std::to_string(number), extent); !usesLeaf(index, leaf))
      return leaf;
}

void enterReduction(graph::ReduceOp reduce, Index &index, ArrayRef<Dim> root) {
  ArrayRef<Dim> shape = shapeOf(reduce.getInput());
  for (int64_t axis : reduce.getAxes()) {
    const Atom *same = axis < std::ssize(root) ? root[axis].atom() : nullptr;
    bool fits = same && same->kind == Atom::Kind::Index && same->a == shape[axis] && !usesLeaf(index, root[axis]);
    index[axis] = fits ? root[axis] : unusedIndex(shape[axis], index);
  }
}

void enterWindow(graph::WindowOp window, Index &index) {
  for (size_t axis = 0; axis < index.size(); ++axis)
    index[axis] = index[axis] * window.getStrides()[axis] - window.getLow()[axis] +
                  unusedIndex(window.getSizes()[axis], index) * window.getDilations()[axis];
}

/// A gathered position is unknown, but it changes with the same loops as the index tensor that holds it.
Index gatheredIndex(graph::GatherOp gather, ArrayRef<Dim> index) {
  Index source;
  auto indices = gather.getIndices().begin();
  for (int64_t from : gather.getSources()) {
    if (from >= 0) {
      source.push_back(index[from]);
      continue;
    }
    Element holder = skipViews({*indices++, Index(index)});
    source.push_back(mod(offsetOf(holder.index, shapeOf(holder.tensor)), Dim::symbol("gathered")));
  }
  return source;
}

bool expands(graph::BroadcastOp broadcast) {
  return llvm::any_of(llvm::zip(shapeOf(broadcast.getInput()), shapeOf(broadcast)), [](auto sizes) {
    auto [from, to] = sizes;
    return from != to && from.constant();
  });
}

} // namespace

void Accesses::add(const Access &access) {
  for (Access &known : *this)
    if (known.index == access.index) {
      known = {known.index, known.oneToOne && access.oneToOne, known.repeated || access.repeated,
               known.conditional || access.conditional, known.nested || access.nested};
      return;
    }
  push_back(access);
}

Access operandAccess(mlir::OpOperand &operand, const Access &access, ArrayRef<Dim> root) {
  Operation *op = operand.getOwner();
  Access inner = access;
  inner.oneToOne &= isa<graph::MapOp, graph::ReshapeOp, graph::TransposeOp>(op) || isHalfOfPair(op);
  if (auto reduce = dyn_cast<graph::ReduceOp>(op)) {
    enterReduction(reduce, inner.index, root);
    // A reduction that is wanted many times is computed once, so what it reads is read once.
    inner.repeated = false;
    inner.nested = true;
  } else if (auto window = dyn_cast<graph::WindowOp>(op)) {
    enterWindow(window, inner.index);
    inner.repeated = inner.conditional = inner.nested = true;
  } else if (auto gather = dyn_cast<graph::GatherOp>(op); gather && operand.getOperandNumber() == 0) {
    inner.index = gatheredIndex(gather, access.index);
    inner.repeated = inner.conditional = true;
  } else {
    inner.index = operandIndex(operand, access.index);
    inner.conditional |= isa<graph::PadOp, graph::ConcatOp>(op);
    if (auto broadcast = dyn_cast<graph::BroadcastOp>(op))
      inner.repeated |= expands(broadcast);
  }
  return inner;
}

llvm::MapVector<Value, Accesses> collectAccesses(const Element &root, Operation *stop) {
  llvm::MapVector<Value, Accesses> accesses;
  accesses[root.tensor].add({root.index});
  for (Operation *op = root.tensor.getDefiningOp(); op; op = op->getPrevNode())
    for (const Access &access : op == stop ? Accesses() : accesses.lookup(op->getResult(0)))
      for (mlir::OpOperand &operand : op->getOpOperands())
        accesses[operand.get()].add(operandAccess(operand, access, root.index));
  return accesses;
}

std::optional<SmallVector<bool>> hoistingAxes(const Access &access, ArrayRef<Dim> root) {
  if (access.conditional)
    return std::nullopt;
  SmallVector<bool> axes(root.size(), false);
  for (Dim position : access.index)
    for (const Atom *leaf : position.leaves()) {
      const Dim *found = llvm::find(root, Dim::of(leaf));
      if (found != root.end() && position.coefficientOf(*found))
        axes[found - root.begin()] = true;
      else if (leaf->kind == Atom::Kind::Index)
        return std::nullopt;
    }
  return axes;
}

} // namespace pliant
