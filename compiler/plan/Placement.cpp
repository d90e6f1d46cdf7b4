#include "compiler/plan/Placement.h"

#include "compiler/ir/Builder.h"
#include "compiler/ir/Indexing.h"
#include "compiler/ir/Pins.h"
#include "compiler/ir/Source.h"
#include "compiler/ir/TensorRt.h"

#include "mlir/IR/Iterators.h"

namespace pliant {
namespace {

bool isSmall(Value tensor) {
  constexpr int64_t kMostElements = 64;
  return isa<graph::TensorType>(tensor.getType()) &&
         typeOf(tensor).getNumElements().constant().value_or(INT64_MAX) <= kMostElements;
}

bool isTensorOp(Operation *op) {
  return isa<graph::GraphDialect>(op->getDialect()) && mlir::isPure(op) && !isa<graph::SymbolOp>(op);
}

/// A kernel's parameters are limited, so a wide concat becomes a tree.
void narrowConcat(graph::ConcatOp concat) {
  constexpr size_t kWidest = 16;
  GraphBuilder b(concat);
  while (concat.getInputs().size() > kWidest) {
    SmallVector<Value> parts;
    for (mlir::ValueRange rest = concat.getInputs(); !rest.empty();
         rest = rest.drop_front(std::min(kWidest, rest.size())))
      parts.push_back(b.concat(rest.take_front(kWidest), concat.getAxisAttr().getInt()));
    concat.getInputsMutable().assign(parts);
  }
}

} // namespace

llvm::DenseSet<Operation *> findShapeArithmetic(Operation *function) {
  llvm::DenseSet<Operation *> small, arithmetic;
  function->walk([&](Operation *op) {
    auto isAtHand = [&](Value operand) {
      Operation *source = operand.getDefiningOp();
      return source ? small.contains(source) || isa<graph::ConstantOp>(source) : isSmall(operand);
    };
    if (isTensorOp(op) && isSmall(op->getResult(0)) && llvm::all_of(op->getOperands(), isAtHand) &&
        !isa<graph::MatmulOp, graph::ConvOp, graph::AttentionOp>(op))
      small.insert(op);
  });
  function->walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([&](Operation *op) {
    auto decidesShapes = [&](mlir::OpOperand &use) {
      return isa<graph::BindOp>(use.getOwner()) || isHostTensor(use) || arithmetic.contains(use.getOwner());
    };
    if (small.contains(op) && llvm::all_of(op->getUses(), decidesShapes))
      arithmetic.insert(op);
  });
  return arithmetic;
}

void placeOps(mlir::ModuleOp module) {
  mlir::func::FuncOp main = mainOf(module);
  Pins pins(module);
  main.walk([&](graph::ConcatOp concat) {
    if (pins.wantedFor(concat) != Device::Cpu)
      narrowConcat(concat);
  });

  llvm::DenseSet<Operation *> staying = findShapeArithmetic(main);
  main.walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([&](Operation *op) {
    if (!isTensorOp(op) || isa<graph::ConstantOp>(op))
      return;
    auto stays = [&](Operation *user) { return staying.contains(user); };
    if (isa<graph::SortOp, graph::CompactOp>(op) || (isView(op) && llvm::all_of(op->getUsers(), stays)))
      staying.insert(op);
    Device device = stays(op) ? pins.of(op).value_or(Device::Cpu) : pins.wantedFor(op);
    if (device != Device::Cpu)
      op->setDiscardableAttr(kDeviceAttr, mlir::Builder(op).getStringAttr(printValue(device)));
  });
}

bool suitsLibrary(Operation *op) {
  if (!isa<graph::MatmulOp, graph::ConvOp>(op) || deviceOf(op) != Device::Cuda || !elementOf(op->getResult(0)).isF32())
    return false;
  // A depthwise convolution is bound by memory, and gains more from having its epilogue fused.
  auto conv = dyn_cast<graph::ConvOp>(op);
  return !conv || (rankOf(conv) <= 4 && (conv.getGroups() == 1 || shapeOf(conv.getFilter()).end()[-2] != 1));
}

} // namespace pliant
