#include "compiler/interpret/Indexed.h"

#include "compiler/interpret/Elements.h"

#include <numeric>

namespace pliant::interpreter {
namespace {

/// Calls `visit(position, offset)` for each element of `shape`, with the offset in `input` that it stands for.
template <typename Visit>
void forEachPlace(const Array &input, ArrayRef<Array> indices, ArrayRef<int64_t> sources, ArrayRef<int64_t> shape,
                  const std::string &node, Visit visit) {
  auto lists = llvm::map_to_vector(indices, [](const Array &array) { return readAll<int64_t>(array); });
  Sizes strides = rowMajorStrides(input.shape);
  forEachIndex(shape, [&](ArrayRef<int64_t> index, int64_t position) {
    int64_t offset = 0;
    size_t next = 0;
    for (auto [source, size, stride] : llvm::zip_equal(sources, input.shape, strides)) {
      bool countsFromEnd = source < 0 && !indices[next].element.isUnsignedInteger();
      int64_t chosen = source < 0 ? lists[next++][position] : index[source];
      if (chosen < (countsFromEnd ? -size : 0) || chosen >= size)
        throw CompileError(node + ": index " + std::to_string(chosen) + " is out of range for an axis of size " +
                           std::to_string(size));
      offset += (chosen < 0 ? chosen + size : chosen) * stride;
    }
    visit(position, offset);
  });
}

template <typename T>
T combine(graph::Combiner combiner, T a, T b) {
  if (combiner == graph::Combiner::Sum || combiner == graph::Combiner::Product)
    return combiner == graph::Combiner::Sum ? plus(a, b) : times(a, b);
  return combiner == graph::Combiner::Min ? lesser(a, b) : greater(a, b);
}

} // namespace

Array gather(const Array &input, ArrayRef<Array> indices, ArrayRef<int64_t> sources, ArrayRef<int64_t> shape,
             const std::string &node) {
  FreshArray result(input.element, shape);
  int64_t bytes = elementBytes(input.element);
  forEachPlace(input, indices, sources, shape, node, [&](int64_t position, int64_t offset) {
    std::memcpy(result.data + position * bytes, input.data.get() + offset * bytes, bytes);
  });
  return result.array;
}

Array scatter(const Array &input, const Array &updates, ArrayRef<Array> indices, ArrayRef<int64_t> sources,
              std::optional<graph::Combiner> combiner, const std::string &node) {
  return visitWide(input.element, [&]<typename T>(T) {
    std::vector<T> values = readAll<T>(input), moved = readAll<T>(updates);
    forEachPlace(input, indices, sources, updates.shape, node, [&](int64_t position, int64_t offset) {
      values[offset] = combiner ? combine(*combiner, values[offset], moved[position]) : moved[position];
    });
    return makeArray<T>(input.element, input.shape, values);
  });
}

Array sort(const Array &input, int64_t axis, bool descending, ArrayRef<int64_t> shape) {
  Sizes positions(countElements(shape)), order(input.shape[axis]);
  int64_t inner = countElements(shape.drop_front(axis + 1)), kept = shape[axis];
  if (kept > std::ssize(order))
    throw CompileError("cannot take " + formatSizes(shape) + " from " + formatSizes(input.shape));
  visitWide(input.element, [&]<typename T>(T) {
    std::vector<T> values = readAll<T>(input);
    for (int64_t line = 0; line * kept < std::ssize(positions); ++line) {
      auto at = [&](int64_t position, int64_t length) {
        return (line / inner * length + position) * inner + line % inner;
      };
      std::iota(order.begin(), order.end(), 0);
      auto precedes = [&](int64_t i, int64_t j) {
        T a = values[at(descending ? j : i, std::ssize(order))], b = values[at(descending ? i : j, std::ssize(order))];
        return a < b || (std::isnan(b) && !std::isnan(a));
      };
      llvm::sort(order, [&](int64_t i, int64_t j) { return i < j ? !precedes(j, i) : precedes(i, j); });
      for (int64_t rank = 0; rank < kept; ++rank)
        positions[at(rank, kept)] = order[rank];
    }
  });
  return makeArray<int64_t>(mlir::IntegerType::get(input.element.getContext(), 64), shape, positions);
}

} // namespace pliant::interpreter
