#include "compiler/plan/DepthFirst.h"

#include "compiler/analysis/Epilogue.h"
#include "compiler/analysis/Stencils.h"
#include "compiler/ir/Encoding.h"

namespace pliant {

/// Lines are short, and each reads all the weights, so it pays only where memory and not arithmetic sets the pace: the
/// sums are short, and an image would not stay in L2.
static bool pays(graph::ConvOp conv) {
  constexpr int64_t kLongestSum = 160, kSmallImageBytes = 512 << 10;
  Dim imageBytes = product(shapeOf(conv).drop_front()) * typeOf(conv).getElementBytes();
  return rankOf(conv) == 4 && conv.getGroups() == 1 && !isByteProduct(conv) && !suitsWinograd(conv) &&
         provablyLessEqual(product(shapeOf(conv.getFilter()).drop_back()), kLongestSum) &&
         !provablyLessEqual(imageBytes, kSmallImageBytes);
}

Operation *findDepthFirstConsumer(graph::ConvOp conv) {
  Operation *end = findEpilogueEnd(conv);
  end = end ? end : conv;
  if (!pays(conv) || !end->hasOneUse() || end->use_begin()->getOperandNumber() != 0)
    return nullptr;
  for (Operation *op = conv; op != end;)
    if (op = *op->user_begin(); !isa<graph::MapOp>(op))
      return nullptr;
  Operation *consumer = *end->user_begin();
  return consumer->getBlock() == conv->getBlock() && Stencil::match(consumer) ? consumer : nullptr;
}

} // namespace pliant
