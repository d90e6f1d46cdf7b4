#include "compiler/analysis/Pairs.h"

namespace pliant {

bool isPair(Operation *op) {
  auto matmul = llvm::dyn_cast_if_present<graph::MatmulOp>(op);
  if (!matmul || rankOf(matmul) != 3 || shapeOf(matmul)[0] != 2 || !matmul.getResult().hasNUses(2))
    return false;
  auto takes = [&](int64_t half) {
    return llvm::any_of(op->getUsers(), [&](Operation *user) {
      auto slice = dyn_cast<graph::SliceOp>(user);
      return slice && slice.getStarts() == ArrayRef<Dim>{half, 0, 0} && slice.getSteps() == ArrayRef<Dim>{1, 1, 1} &&
             shapeOf(slice) == ArrayRef<Dim>{1, shapeOf(matmul)[1], shapeOf(matmul)[2]};
    });
  };
  return takes(0) && takes(1);
}

bool isHalfOfPair(Operation *op) { return isa<graph::SliceOp>(op) && isPair(op->getOperand(0).getDefiningOp()); }

} // namespace pliant
