#include "compiler/optimize/Projections.h"

#include "compiler/ir/Builder.h"
#include "compiler/ir/Cleanup.h"
#include "compiler/ir/Epilogue.h"
#include "compiler/ir/Functions.h"
#include "compiler/ir/Indexing.h"
#include "compiler/ir/Pins.h"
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

/// The weights of them all, side by side. Whatever the builder makes next bears all their names.
Value joinWeights(GraphBuilder &b, ArrayRef<graph::MatmulOp> siblings) {
  b.setLoc(b.getFusedLoc(llvm::map_to_vector(siblings, [](graph::MatmulOp each) { return each.getLoc(); })));
  auto weights = llvm::map_to_vector(siblings, [&](graph::MatmulOp each) { return weightsBefore(b, each.getRhs()); });
  return b.concat(weights, 1);
}

void pair(ArrayRef<graph::MatmulOp> siblings) {
  graph::MatmulOp first = siblings.front();
  GraphBuilder b(first);
  Dim rows = shapeOf(first)[0], depth = shapeOf(first.getLhs())[1], columns = shapeOf(first)[1];
  Value weights = b.transpose(b.reshape(joinWeights(b, siblings), {depth, 2, columns}), {1, 0, 2});
  Value both = b.matmul(b.broadcast(first.getLhs(), {2, rows, depth}), weights);
  for (int64_t half : {0, 1})
    siblings[half]->getResult(0).replaceAllUsesWith(
        b.reshape(b.slice(both, {half, 0, 0}, {1, rows, columns}), {rows, columns}));
}

void merge(ArrayRef<graph::MatmulOp> siblings) {
  graph::MatmulOp first = siblings.front();
  GraphBuilder b(first);
  Value merged = b.matmul(first.getLhs(), joinWeights(b, siblings));
  Dim start;
  for (graph::MatmulOp sibling : siblings) {
    sibling.replaceAllUsesWith(GraphBuilder(sibling).slice(merged, {0, start}, shapeOf(sibling)));
    start = start + shapeOf(sibling)[1];
  }
}

} // namespace

void mergeProjections(mlir::ModuleOp module) {
  llvm::MapVector<std::tuple<Value, mlir::Block *, int>, SmallVector<graph::MatmulOp>> byInput;
  llvm::MapVector<std::tuple<Value, Type, Operation *, int>, SmallVector<graph::MatmulOp>> byEpilogue;
  Pins pins(module);
  mainOf(module).walk([&](graph::MatmulOp matmul) {
    Value weights = matmul.getRhs();
    while (llvm::isa_and_present<graph::ReshapeOp, graph::TransposeOp>(weights.getDefiningOp()))
      weights = weights.getDefiningOp()->getOperand(0);
    if (rankOf(matmul) != 2 || !weights.getDefiningOp<graph::ConstantOp>() || !typeOf(matmul.getRhs()).getStaticShape())
      return;
    int pin = pins.of(matmul) ? static_cast<int>(*pins.of(matmul)) : -1;
    if (feedsAttention(matmul))
      byInput[{matmul.getLhs(), matmul->getBlock(), pin}].push_back(matmul);
    else if (Operation *end = findEpilogueEnd(matmul); end && pins.wantedFor(matmul) == Device::Cpu)
      byEpilogue[{matmul.getLhs(), matmul.getType(), end, pin}].push_back(matmul);
  });
  for (auto &[input, siblings] : byInput)
    if (siblings.size() > 1)
      merge(siblings);
  for (auto &[key, siblings] : byEpilogue)
    if (siblings.size() == 2)
      pair(siblings);
  removeRedundantOps(mainOf(module));
}

} // namespace pliant
