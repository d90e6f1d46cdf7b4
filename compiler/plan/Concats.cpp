#include "compiler/plan/Concats.h"

#include "compiler/analysis/Epilogue.h"
#include "compiler/ir/Builder.h"
#include "compiler/ir/Symbols.h"
#include "compiler/rewrite/Stored.h"

namespace pliant {

/// A kernel holds the sizes and addresses of all its parts at once, which takes LLVM time with the square of their
/// number.
constexpr size_t kMostUnrelatedParts = 16;

/// Each insert writes up to `together` of its parts.
static void replaceWithInserts(graph::ConcatOp concat, size_t together) {
  GraphBuilder b(concat);
  int64_t axis = concat.getAxisAttr().getInt();
  Shape start(rankOf(concat), 0);
  Value whole;
  for (mlir::OperandRange rest = concat.getInputs(); !rest.empty();) {
    SmallVector<Value> parts(rest.take_front(together));
    rest = rest.drop_front(parts.size());
    Value part = parts.size() == 1 ? parts.front() : b.concat(parts, axis);
    whole = b.make<graph::InsertOp>(elementOf(concat), shapeOf(concat), part, whole, start);
    start[axis] = start[axis] + shapeOf(part)[axis];
  }
  concat.replaceAllUsesWith(whole);
  concat.erase();
}

void writeConcatsInPlace(mlir::ModuleOp module) {
  mlir::func::FuncOp main = mainOf(module);
  llvm::DenseSet<Value> stored = separateStoredValues(main);
  llvm::DenseSet<Operation *> ends;
  main.walk([&](Operation *op) {
    if (!isa<graph::MatmulOp, graph::ConvOp, graph::AttentionOp>(op) || stored.contains(op->getResult(0)))
      return;
    Operation *end = findEpilogueEnd(op);
    ends.insert(end ? end : op);
  });
  main.walk([&](graph::ConcatOp concat) {
    // Any other part needs a kernel of its own to copy it, so most must not.
    auto writesInPlace = [&](Value part) { return part.hasOneUse() && ends.contains(part.getDefiningOp()); };
    if (2 * llvm::count_if(concat.getInputs(), writesInPlace) >= std::ssize(concat.getInputs()))
      replaceWithInserts(concat, 1);
    else if (concat.getInputs().size() > kMostUnrelatedParts && symbolsIn(concat).size() > 2 * kMostUnrelatedParts)
      replaceWithInserts(concat, kMostUnrelatedParts);
  });
}

} // namespace pliant
