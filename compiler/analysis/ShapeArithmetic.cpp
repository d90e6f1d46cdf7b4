#include "compiler/analysis/ShapeArithmetic.h"

#include "compiler/ir/TensorRt.h"

#include "mlir/IR/Iterators.h"

namespace pliant {

static bool isSmall(Value tensor) {
  constexpr int64_t kMostElements = 64;
  return isa<graph::TensorType>(tensor.getType()) &&
         typeOf(tensor).getNumElements().constant().value_or(INT64_MAX) <= kMostElements;
}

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

} // namespace pliant
