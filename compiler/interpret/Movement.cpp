#include "compiler/interpret/Ops.h"

#include "compiler/interpret/Elements.h"
#include "compiler/interpret/StridedCopy.h"
#include "compiler/ir/Builder.h"

namespace pliant::interpreter {
namespace {

/// The array whose element i is input[offset + i . strides].
Array materialize(const Array &input, int64_t offset, ArrayRef<int64_t> strides, ArrayRef<int64_t> shape) {
  FreshArray result(input.element, shape);
  int64_t bytes = elementBytes(input.element);
  copyStrided(shape, bytes, input.data.get() + offset * bytes, strides, result.data, rowMajorStrides(shape));
  return result.array;
}

/// Writes `input` with its first element at the index `corner` of `result`, leaving out what falls outside.
void paste(const Array &input, ArrayRef<int64_t> corner, FreshArray &result) {
  Sizes sourceStrides = rowMajorStrides(input.shape), targetStrides = rowMajorStrides(result.array.shape), overlap;
  int64_t source = 0, target = 0, bytes = elementBytes(input.element);
  for (auto [axis, start] : llvm::enumerate(corner)) {
    int64_t first = std::max<int64_t>(start, 0), end = std::min(start + input.shape[axis], result.array.shape[axis]);
    if (end <= first)
      return;
    overlap.push_back(end - first);
    source += (first - start) * sourceStrides[axis];
    target += first * targetStrides[axis];
  }
  copyStrided(overlap, bytes, input.data.get() + source * bytes, sourceStrides, result.data + target * bytes,
              targetStrides);
}

} // namespace

Array reshape(const Array &input, ArrayRef<int64_t> shape) {
  if (countElements(shape) != input.size())
    throw CompileError("cannot reshape " + formatSizes(input.shape) + " to " + formatSizes(shape));
  return {input.element, Sizes(shape), input.data};
}

Array transpose(const Array &input, ArrayRef<int64_t> permutation) {
  return materialize(input, 0, permute<int64_t>(rowMajorStrides(input.shape), permutation),
                     permute<int64_t>(input.shape, permutation));
}

Array broadcast(const Array &input, ArrayRef<int64_t> shape) {
  if (input.shape == shape)
    return input;
  Sizes strides = rowMajorStrides(input.shape);
  for (auto [from, to, stride] : llvm::zip_equal(input.shape, shape, strides)) {
    if (from != 1 && from != to)
      throw CompileError("cannot broadcast " + formatSizes(input.shape) + " to " + formatSizes(shape));
    stride = from == 1 ? 0 : stride;
  }
  return materialize(input, 0, strides, shape);
}

Array slice(const Array &input, ArrayRef<int64_t> starts, ArrayRef<int64_t> steps, ArrayRef<int64_t> shape) {
  if (countElements(shape) == 0)
    return FreshArray(input.element, shape).array;
  Sizes strides = rowMajorStrides(input.shape);
  int64_t offset = 0;
  for (auto [limit, start, step, size, stride] : llvm::zip_equal(input.shape, starts, steps, shape, strides)) {
    __int128 last = start + static_cast<__int128>(size - 1) * step;
    if (start < 0 || start >= limit || last < 0 || last >= limit)
      throw CompileError("a slice of " + formatSizes(shape) + " from " + formatSizes(starts) + " by " +
                         formatSizes(steps) + " does not lie inside " + formatSizes(input.shape));
    offset += start * stride;
    stride = size == 1 ? 0 : stride * step;
  }
  return materialize(input, offset, strides, shape);
}

Array pad(const Array &input, const Array &fill, ArrayRef<int64_t> low, ArrayRef<int64_t> shape) {
  FreshArray result(input.element, shape);
  copyStrided(shape, elementBytes(input.element), fill.data.get(), Sizes(shape.size(), 0), result.data,
              rowMajorStrides(shape));
  paste(input, low, result);
  return result.array;
}

Array concat(ArrayRef<Array> inputs, int64_t axis, ArrayRef<int64_t> shape) {
  FreshArray result(inputs.front().element, shape);
  Sizes corner(shape.size(), 0);
  for (const Array &input : inputs) {
    paste(input, corner, result);
    corner[axis] += input.shape[axis];
  }
  return result.array;
}

} // namespace pliant::interpreter
