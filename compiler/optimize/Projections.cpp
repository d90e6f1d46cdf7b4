#include "compiler/optimize/Projections.h"

#include "compiler/ir/Builder.h"
#include "compiler/ir/Cleanup.h"
#include "compiler/ir/Functions.h"
#include "compiler/ir/Indexing.h"
#include "compiler/ir/Source.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

namespace pliant {
namespace {

/// Whether attention reads `value` through nothing but cheap ops. It inlines those, so no epilogue is lost by merging.
bool feedsAttention(Value value) {
  constexpr size_t kFarthest = 48;
  llvm::SetVector<Value> reached;
  reached.insert(value);
  for (size_t next = 0; next < reached.size() && next < kFarthest; ++next)
    for (Operation *user : reached[next].getUsers()) {
      if (isa<graph::AttentionOp>(user))
        return true;
      auto map = dyn_cast<graph::MapOp>(user);
      auto matmul = dyn_cast<graph::MatmulOp>(user);
      bool scales = map && map.getFunction() == graph::Function::Div;
      if (isView(user) || isa<graph::ConcatOp>(user) || scales || (map && !graph::isCostly(map.getFunction())) ||
          (matmul && rankOf(matmul) > 2))
        reached.insert(user->getResult(0));
    }
  return false;
}

/// A copy of a constant and the views on it, at the builder's place.
Value weightsBefore(GraphBuilder &b, Value value) {
  mlir::IRMapping mapping;
  Operation *op = value.getDefiningOp();
  if (op->getNumOperands() == 1)
    mapping.map(op->getOperand(0), weightsBefore(b, op->getOperand(0)));
  return b.clone(*op, mapping)->getResult(0);
}

void merge(ArrayRef<graph::MatmulOp> siblings) {
  graph::MatmulOp first = siblings.front();
  GraphBuilder b(first);
  b.setLoc(b.getFusedLoc(llvm::map_to_vector(siblings, [](graph::MatmulOp each) { return each.getLoc(); })));
  auto weights = llvm::map_to_vector(siblings, [&](graph::MatmulOp each) { return weightsBefore(b, each.getRhs()); });
  Value merged = b.matmul(first.getLhs(), b.concat(weights, 1));
  Dim start;
  for (graph::MatmulOp sibling : siblings) {
    sibling.replaceAllUsesWith(GraphBuilder(sibling).slice(merged, {0, start}, shapeOf(sibling)));
    start = start + shapeOf(sibling)[1];
  }
}

} // namespace

void mergeProjections(mlir::ModuleOp module) {
  llvm::MapVector<std::pair<Value, mlir::Block *>, SmallVector<graph::MatmulOp>> byInput;
  mainOf(module).walk([&](graph::MatmulOp matmul) {
    Value weights = matmul.getRhs();
    while (llvm::isa_and_present<graph::ReshapeOp, graph::TransposeOp>(weights.getDefiningOp()))
      weights = weights.getDefiningOp()->getOperand(0);
    if (rankOf(matmul) == 2 && weights.getDefiningOp<graph::ConstantOp>() && typeOf(matmul.getRhs()).getStaticShape() &&
        feedsAttention(matmul))
      byInput[{matmul.getLhs(), matmul->getBlock()}].push_back(matmul);
  });
  for (auto &[input, siblings] : byInput)
    if (siblings.size() > 1)
      merge(siblings);
  removeRedundantOps(mainOf(module));
}

} // namespace pliant
