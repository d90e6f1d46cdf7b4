#include "compiler/plan/Concats.h"

#include "compiler/ir/Builder.h"
#include "compiler/ir/Epilogue.h"
#include "compiler/ir/Source.h"
#include "compiler/plan/Stored.h"

namespace pliant {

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
    if (2 * llvm::count_if(concat.getInputs(), writesInPlace) < std::ssize(concat.getInputs()))
      return;
    GraphBuilder b(concat);
    Shape start(rankOf(concat), 0);
    Value whole;
    for (Value part : concat.getInputs()) {
      whole = b.make<graph::InsertOp>(elementOf(concat), shapeOf(concat), part, whole, start);
      start[concat.getAxis()] = start[concat.getAxis()] + shapeOf(part)[concat.getAxis()];
    }
    concat.replaceAllUsesWith(whole);
    concat.erase();
  });
}

} // namespace pliant
