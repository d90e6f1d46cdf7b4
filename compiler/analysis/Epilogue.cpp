#include "compiler/analysis/Epilogue.h"

#include "compiler/analysis/Pairs.h"

#include <set>

namespace pliant {

static bool keepsVectors(Operation *op) {
  if (auto transpose = dyn_cast<graph::TransposeOp>(op))
    return transpose.getPermutation().empty() || transpose.getPermutation().back() == rankOf(transpose) - 1;
  return isa<graph::MapOp, graph::ReshapeOp>(op) || isHalfOfPair(op);
}

Operation *findEpilogueEnd(Operation *contraction) {
  constexpr int kLongest = 100;
  auto isEarlier = [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); };
  std::set<Operation *, decltype(isEarlier)> frontier({contraction}, isEarlier);
  Operation *end = nullptr;
  auto isByte = [](Operation *op) { return op && elementOf(op->getResult(0)).isInteger(8); };
  for (int length = 0; length < kLongest && !frontier.empty(); ++length) {
    Operation *op = frontier.extract(frontier.begin()).value();
    // What has been quantised is stored so, and its readers dequantise it.
    if (op != contraction && (!keepsVectors(op) || (isByte(end) && !isByte(op))))
      break;
    // With nothing else on the frontier, it post-dominates the contraction.
    if (frontier.empty() && isa<graph::MapOp>(op))
      end = op;
    for (Operation *user : op->getUsers()) {
      if (user->getBlock() != op->getBlock())
        return end;
      frontier.insert(user);
    }
  }
  return end;
}

} // namespace pliant
