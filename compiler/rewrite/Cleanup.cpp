#include "compiler/rewrite/Cleanup.h"

#include "compiler/analysis/HalfNodes.h"
#include "compiler/ir/Graph.h"

#include "mlir/IR/Dominance.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"

namespace pliant {
namespace {

/// An op's nodes say whether it may use 16 bits. One that comes to stand for a node of another type names that too.
struct DeclaredTypeKeeper : mlir::RewriterBase::Listener {
  void notifyOperationReplaced(Operation *merged, Operation *kept) override {
    if (Type half = halfFor(kept, Precision::F32); half && half != halfFor(merged, Precision::F32))
      kept->setLoc(mlir::FusedLoc::get(kept->getContext(), {kept->getLoc(), merged->getLoc()}));
  }
  using Listener::notifyOperationReplaced;
};

} // namespace

void eraseDeadOps(mlir::Operation *root) {
  root->walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([&](mlir::Operation *op) {
    if (op != root && mlir::isOpTriviallyDead(op))
      op->erase();
  });
}

void removeRedundantOps(mlir::Operation *root) {
  eraseDeadOps(root);
  // An op that is merged into an earlier one moves up, and a kernel's signature depends on the order of its ops but
  // must not depend on key ranges. So the ops that serve only those are marked, and merge only with each other.
  auto mark = mlir::StringAttr::get(root->getContext(), "graph.for_ranges");
  auto servesRanges = [&](mlir::OpOperand &use) {
    return isa<graph::AttentionOp>(use.getOwner()) ? use.getOperandNumber() >= graph::AttentionOp::kFirstRangeOperand
                                                   : use.getOwner()->getRawDictionaryAttrs().contains(mark);
  };
  root->walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([&](mlir::Operation *op) {
    if (!op->use_empty() && llvm::all_of(op->getUses(), servesRanges))
      op->setDiscardableAttr(mark, mlir::UnitAttr::get(op->getContext()));
  });
  DeclaredTypeKeeper keeper;
  mlir::IRRewriter rewriter(root->getContext(), &keeper);
  mlir::DominanceInfo dominance(root);
  mlir::eliminateCommonSubExpressions(rewriter, dominance, root);
  root->walk([&](Operation *op) { op->removeDiscardableAttr(mark); });
}

} // namespace pliant
