#include "compiler/backend/cpu/emit/Sums.h"

#include "compiler/backend/cpu/emit/Formula.h"

namespace pliant::cpu {

static Values zerosLike(Emitter &emit, ValueRange values) {
  return llvm::map_to_vector(values, [&](Value value) { return formula::Lanes{&emit.b, value}.constant(0).value; });
}

Values addEach(Emitter &emit, ValueRange sums, ValueRange parts) {
  return llvm::map_to_vector(llvm::zip_equal(sums, parts), [&](auto each) {
    Values pair = emit.alike({std::get<0>(each), std::get<1>(each)});
    return (formula::Lanes{&emit.b, pair[0]} + formula::Lanes{&emit.b, pair[1]}).value;
  });
}

Values sumInBlocks(Emitter &emit, Dim begin, Dim end, Dim extent, int64_t block, ValueRange sums, AddRange add) {
  if (!mlir::getElementTypeOrSelf(sums[0]).isFloat() || provablyLessEqual(min(end - begin, extent), block))
    return add(begin, end, sums);
  return emit.loop(0, ceilDiv(end - begin, block), ceilDiv(extent, block), sums, [&](Dim number, ValueRange totals) {
    Dim first = emit.nameIndex(begin + number * block, extent);
    Dim count = emit.nameIndex(min(end - first, block), block + 1);
    return addEach(emit, totals, add(first, first + count, zerosLike(emit, sums)));
  });
}

Values sumLoop(Emitter &emit, Dim begin, Dim end, Dim extent, ValueRange sums, Emitter::Body body) {
  return sumInBlocks(emit, begin, end, extent, kLongestSum, sums, [&](Dim first, Dim stop, ValueRange start) {
    return emit.loop(first, stop, extent, start, body);
  });
}

Values sumNest(Emitter &emit, ArrayRef<Dim> shape, ValueRange sums,
               llvm::function_ref<Values(Index, ValueRange)> body) {
  if (!isLongSum(sums[0].getType(), product(shape)))
    return emit.loopNest(shape, sums, body);
  return sumLoop(emit, 0, shape[0], shape[0], sums, [&](Dim position, ValueRange totals) {
    auto rest = [&](Index index, ValueRange parts) {
      index.insert(index.begin(), position);
      return body(index, parts);
    };
    return shape.size() == 1 ? rest({}, totals)
                             : addEach(emit, totals, sumNest(emit, shape.drop_front(), zerosLike(emit, sums), rest));
  });
}

Values sumVectors(Emitter &emit, Dim extent, int64_t copies, ValueRange sums, Emitter::Body body) {
  Dim vectors = ceilDiv(extent, emit.width);
  return sumInBlocks(emit, 0, vectors, vectors, kLongestSum, sums, [&](Dim first, Dim end, ValueRange start) {
    return emit.vectorLoop(extent, first, end, copies, start, body);
  });
}

} // namespace pliant::cpu
