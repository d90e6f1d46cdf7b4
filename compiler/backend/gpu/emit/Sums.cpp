#include "compiler/backend/gpu/emit/Sums.h"

namespace pliant::gpu {

using graph::Combiner;

Text combineSteps(Code &code, Combiner combiner, Type element, Dim length, AddStep add, Dim start, int64_t stride) {
  Text total = code.variable(typeName(element), identityOf(combiner, element));
  // The threads of a team share a block, unless that would leave each only a few terms.
  constexpr int64_t kLeastTerms = 256;
  int64_t block = std::max(kLongestSum / stride, kLeastTerms) * stride;
  if (combiner != Combiner::Sum || !element.isFloat() || provablyLessEqual(length, block)) {
    code.loop(length, [&](Dim step) { add(step, total); }, start, stride);
    return total;
  }
  code.loop(ceilDiv(length, block), [&](Dim number) {
    Text part = code.variable(typeName(element), "0");
    auto addOne = [&](Dim step) { add(code.name(code.index(number * block + step), length), part); };
    code.loop(min(length - number * block, block), addOne, start, stride);
    code.line(total + " += " + part + ";");
  });
  return total;
}

Text combineNest(Code &code, Combiner combiner, Type element, ArrayRef<Dim> shape,
                 llvm::function_ref<void(const Index &, const Text &total)> add) {
  if (combiner != Combiner::Sum || !isLongSum(element, product(shape))) {
    Text total = code.variable(typeName(element), identityOf(combiner, element));
    code.loopNest(shape, [&](const Index &index) { add(index, total); });
    return total;
  }
  return combineSteps(code, combiner, element, shape[0], [&](Dim position, const Text &total) {
    auto rest = [&](Index index, const Text &part) {
      index.insert(index.begin(), position);
      add(index, part);
    };
    if (shape.size() == 1)
      return rest({}, total);
    Text part = combineNest(code, combiner, element, shape.drop_front(), rest);
    code.line(total + " += " + part + ";");
  });
}

} // namespace pliant::gpu
