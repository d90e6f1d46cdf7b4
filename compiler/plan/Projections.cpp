#include "compiler/plan/Projections.h"

#include "compiler/analysis/Epilogue.h"
#include "compiler/analysis/Positions.h"
#include "compiler/ir/Encoding.h"
#include "compiler/ir/Functions.h"
#include "compiler/ir/Plan.h"
#include "compiler/ir/Source.h"
#include "compiler/ir/Symbols.h"
#include "compiler/rewrite/Cleanup.h"
#include "compiler/rewrite/Encodings.h"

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
      if (isView(user) || isa<graph::ConcatOp>(user) || movesPositions(user) || scales ||
          (map && !graph::isCostly(map.getFunction())) || (matmul && rankOf(matmul) > 2))
        reached.insert(user->getResult(0));
    }
  return false;
}

/// What the matmuls that can be joined have in common. Null if this one cannot be.
mlir::Attribute formOf(graph::MatmulOp matmul) {
  mlir::Builder b(matmul);
  Value weights = matmul.getRhs();
  if (rankOf(matmul) != 2 || !typeOf(weights).getStaticShape() || isByteProduct(matmul))
    return {};
  if (auto unpack = weights.getDefiningOp<graph::UnpackOp>()) {
    if (mod(shapeOf(weights)[1], Coding::kColumns) != 0 || !dependsOnConstantsAlone(weights))
      return {};
    return b.getArrayAttr({unpack.getEncoding(), b.getBoolAttr(unpack.getZeros() != nullptr),
                           b.getBoolAttr(matmul.getLhsAs().has_value())});
  }
  while (llvm::isa_and_present<graph::ReshapeOp, graph::TransposeOp>(weights.getDefiningOp()))
    weights = weights.getDefiningOp()->getOperand(0);
  if (llvm::isa_and_present<graph::MapOp, graph::DecodeOp>(weights.getDefiningOp()) && findHalfBehind(weights) &&
      dependsOnConstantsAlone(weights))
    return b.getUnitAttr();
  return weights.getDefiningOp<graph::ConstantOp>() ? b.getUnitAttr() : nullptr;
}

/// A copy of constants and the ops on them, at the builder's place.
Value weightsBefore(GraphBuilder &b, Value value, mlir::IRMapping &copies) {
  if (!copies.contains(value)) {
    for (Value operand : value.getDefiningOp()->getOperands())
      weightsBefore(b, operand, copies);
    b.clone(*value.getDefiningOp(), copies);
  }
  return copies.lookup(value);
}

/// The weights of them all: side by side, or `stacked` along a new first axis. Whatever the builder makes next bears
/// all their names.
Value joinWeights(GraphBuilder &b, ArrayRef<graph::MatmulOp> siblings, bool stacked) {
  b.setLoc(b.getFusedLoc(llvm::map_to_vector(siblings, [](graph::MatmulOp each) { return each.getLoc(); })));
  mlir::IRMapping copies;
  auto weights =
      llvm::map_to_vector(siblings, [&](graph::MatmulOp each) { return weightsBefore(b, each.getRhs(), copies); });
  auto join = [&](SmallVector<Value> parts, int64_t axis) {
    for (Value &part : parts) {
      Shape shape(shapeOf(part));
      shape.insert(shape.begin(), stacked, 1);
      part = b.reshape(part, shape);
    }
    return b.concat(parts, stacked ? 0 : axis);
  };
  Value whole = join(weights, 1);
  auto unpack = weights[0].getDefiningOp<graph::UnpackOp>();
  if (!unpack)
    return whole;
  std::array<Value, 3> operands;
  for (unsigned number = 0; number < unpack->getNumOperands(); ++number)
    operands[number] =
        join(llvm::map_to_vector(weights, [&](Value each) { return each.getDefiningOp()->getOperand(number); }), 0);
  return b.make<graph::UnpackOp>(elementOf(whole), shapeOf(whole), operands[0], operands[1], operands[2],
                                 unpack.getEncoding());
}

void pair(ArrayRef<graph::MatmulOp> siblings) {
  graph::MatmulOp first = siblings.front();
  GraphBuilder b(first);
  Dim rows = shapeOf(first)[0], depth = shapeOf(first.getLhs())[1], columns = shapeOf(first)[1];
  Value weights = joinWeights(b, siblings, /*stacked=*/true);
  Value both = b.matmul(b.broadcast(first.getLhs(), {2, rows, depth}), weights, first.getLhsAsAttr());
  for (int64_t half : {0, 1})
    siblings[half]->getResult(0).replaceAllUsesWith(
        b.reshape(b.slice(both, {half, 0, 0}, {1, rows, columns}), {rows, columns}));
}

void merge(ArrayRef<graph::MatmulOp> siblings) {
  graph::MatmulOp first = siblings.front();
  GraphBuilder b(first);
  Value merged = b.matmul(first.getLhs(), joinWeights(b, siblings, /*stacked=*/false), first.getLhsAsAttr());
  Dim start;
  for (graph::MatmulOp sibling : siblings) {
    sibling.replaceAllUsesWith(GraphBuilder(sibling).slice(merged, {0, start}, shapeOf(sibling)));
    start = start + shapeOf(sibling)[1];
  }
}

} // namespace

void mergeProjections(mlir::ModuleOp module) {
  llvm::MapVector<std::tuple<Value, mlir::Block *, int, mlir::Attribute>, SmallVector<graph::MatmulOp>> byInput;
  llvm::MapVector<std::tuple<Value, Type, Operation *, int, mlir::Attribute>, SmallVector<graph::MatmulOp>> byEpilogue;
  mainOf(module).walk([&](graph::MatmulOp matmul) {
    mlir::Attribute form = formOf(matmul);
    if (!form)
      return;
    int pin = pinOf(matmul) ? static_cast<int>(*pinOf(matmul)) : -1;
    if (feedsAttention(matmul))
      byInput[{matmul.getLhs(), matmul->getBlock(), pin, form}].push_back(matmul);
    else if (Operation *end = findEpilogueEnd(matmul); end && wantedDevice(matmul) == Device::Cpu)
      byEpilogue[{matmul.getLhs(), matmul.getType(), end, pin, form}].push_back(matmul);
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
