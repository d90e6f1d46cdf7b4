#include "compiler/ir/Cleanup.h"

#include "compiler/ir/Pins.h"

#include "mlir/IR/Dominance.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "mlir/Transforms/CSE.h"

namespace pliant {

void removeRedundantOps(mlir::Operation *root) {
  root->walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([&](mlir::Operation *op) {
    if (op != root && mlir::isOpTriviallyDead(op))
      op->erase();
  });
  // Ops that are pinned to different devices are not equal.
  constexpr llvm::StringLiteral kPinAttr = "plan.pin";
  Pins pins(root);
  if (!pins.empty())
    root->walk([&](Operation *op) {
      if (auto pin = pins.of(op); pin && isa<graph::GraphDialect>(op->getDialect()) && !isa<graph::ConstantOp>(op))
        op->setDiscardableAttr(kPinAttr, mlir::Builder(op).getStringAttr(printValue(*pin)));
    });
  mlir::IRRewriter rewriter(root->getContext());
  mlir::DominanceInfo dominance(root);
  mlir::eliminateCommonSubExpressions(rewriter, dominance, root);
  if (!pins.empty())
    root->walk([&](Operation *op) { op->removeDiscardableAttr(kPinAttr); });
}

} // namespace pliant
