#include "compiler/interpret/Ops.h"

#include "compiler/interpret/Elements.h"

namespace pliant::interpreter {
namespace {

using graph::Combiner;

template <typename T>
T identityOf(Combiner combiner, Type element) {
  if (combiner == Combiner::Sum || combiner == Combiner::Product)
    return combiner == Combiner::Sum ? 0 : 1;
  return visitElement(element, [&]<typename Narrow>(Narrow) {
    using Limits = std::numeric_limits<Narrow>;
    if constexpr (Limits::has_infinity)
      return castElement<T>(combiner == Combiner::Min ? Limits::infinity() : -Limits::infinity());
    else
      return castElement<T>(combiner == Combiner::Min ? Limits::max() : Limits::min());
  });
}

/// Where a tap lies among the elements of `shape`, unless that is in the padding.
std::optional<int64_t> locate(ArrayRef<int64_t> index, ArrayRef<int64_t> tap, const Sliding &sliding,
                              ArrayRef<int64_t> shape) {
  int64_t position = 0;
  for (auto [axis, size] : llvm::enumerate(shape)) {
    int64_t at = index[axis] * sliding.strides[axis] + tap[axis] * sliding.dilations[axis] - sliding.low[axis];
    if (at < 0 || at >= size)
      return std::nullopt;
    position = position * size + at;
  }
  return position;
}

/// sums[i] += scale * row[i]
template <typename T>
void addScaled(T *sums, T scale, const T *row, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    sums[i] = plus(sums[i], times(scale, row[i]));
}

} // namespace

Array reduce(Combiner combiner, const Array &input, ArrayRef<int64_t> shape) {
  Sizes sizes, ones(shape.size(), 1), zeros(shape.size(), 0);
  for (auto [from, to] : llvm::zip_equal(input.shape, shape))
    sizes.push_back(from == to ? 1 : from);
  return window(combiner, input, sizes, {ones, ones, zeros}, shape);
}

Array window(Combiner combiner, const Array &input, ArrayRef<int64_t> sizes, const Sliding &sliding,
             ArrayRef<int64_t> shape) {
  return visitWide(input.element, [&]<typename T>(T) {
    std::vector<T> values = readAll<T>(input), result(countElements(shape), identityOf<T>(combiner, input.element));
    forEachIndex(shape, [&](ArrayRef<int64_t> index, int64_t position) {
      forEachIndex(sizes, [&](ArrayRef<int64_t> tap, int64_t) {
        if (std::optional<int64_t> source = locate(index, tap, sliding, input.shape))
          result[position] = combine(combiner, result[position], values[*source]);
      });
    });
    return makeArray<T>(input.element, shape, result);
  });
}

Array scan(Combiner combiner, const Array &input, int64_t axis) {
  return visitWide(input.element, [&]<typename T>(T) {
    std::vector<T> values = readAll<T>(input);
    int64_t stride = rowMajorStrides(input.shape)[axis];
    forEachIndex(input.shape, [&](ArrayRef<int64_t> index, int64_t position) {
      if (index[axis] > 0)
        values[position] = combine(combiner, values[position - stride], values[position]);
    });
    return makeArray<T>(input.element, input.shape, values);
  });
}

Array attention(ArrayRef<Array> operands, bool zeroNans, ArrayRef<int64_t> shape) {
  int64_t queries = shape.end()[-2], columns = shape.back(), keys = operands[0].shape.back();
  std::vector<double> scores = readAll<double>(operands[0]), values = readAll<double>(operands[1]),
                      result(countElements(shape));
  auto ranges = llvm::map_to_vector(operands.drop_front(graph::AttentionOp::kFirstRangeOperand), readAll<int64_t>);
  forEachIndex(shape.drop_back(), [&](ArrayRef<int64_t>, int64_t row) {
    auto seen = llvm::filter_to_vector(llvm::seq(keys), [&](int64_t key) {
      return ranges.empty() || (ranges[0][row] <= key && key < ranges[1][row] && ranges[2][row * keys + key]);
    });
    double largest = -std::numeric_limits<double>::infinity(), total = 0;
    for (int64_t key : seen)
      largest = std::max(largest, scores[row * keys + key]);
    std::span sums = std::span(result).subspan(row * columns, columns);
    for (int64_t key : seen) {
      double weight = std::exp(scores[row * keys + key] - largest);
      addScaled(sums.data(), weight, values.data() + (row / queries * keys + key) * columns, columns);
      total += weight;
    }
    for (double &sum : sums)
      sum = (zeroNans ? total > 0 : keys > 0) ? sum / total : 0;
  });
  return makeArray<double>(operands[0].element, shape, result);
}

Array matmul(const Array &lhs, const Array &rhs, Type element, ArrayRef<int64_t> shape) {
  int64_t rows = shape.end()[-2], columns = shape.back(), depth = lhs.shape.back();
  return visitWide(element, [&]<typename T>(T) {
    std::vector<T> a = readAll<T>(lhs), b(columns), sums(countElements(shape));
    for (int64_t batch = 0; batch * rows * columns < std::ssize(sums); ++batch)
      for (int64_t k = 0; k < depth; ++k) {
        read<T>(rhs, (batch * depth + k) * columns, b);
        for (int64_t row = batch * rows; row < (batch + 1) * rows; ++row)
          addScaled(sums.data() + row * columns, a[row * depth + k], b.data(), columns);
      }
    return makeArray<T>(element, shape, sums);
  });
}

Array conv(const Array &input, const Array &filter, const Sliding &sliding, int64_t groups, Type element,
           ArrayRef<int64_t> shape) {
  ArrayRef<int64_t> image = ArrayRef(input.shape).drop_front().drop_back(), taps = ArrayRef(filter.shape).drop_back(2);
  int64_t pixels = countElements(image), channels = input.shape.back(), outputs = shape.back();
  int64_t groupChannels = channels / groups, groupOutputs = outputs / groups;
  return visitWide(element, [&]<typename T>(T) {
    std::vector<T> x = readAll<T>(input), weights = readAll<T>(filter), sums(countElements(shape));
    forEachIndex(shape.drop_back(), [&](ArrayRef<int64_t> index, int64_t pixel) {
      forEachIndex(taps, [&](ArrayRef<int64_t> tap, int64_t tapNumber) {
        std::optional<int64_t> source = locate(index.drop_front(), tap, sliding, image);
        for (int64_t channel = 0; channel < channels; ++channel) {
          T value = source ? x[(index[0] * pixels + *source) * channels + channel] : 0;
          int64_t firstOutput = channel / groupChannels * groupOutputs;
          int64_t filterRow = tapNumber * groupChannels + channel % groupChannels;
          addScaled(sums.data() + pixel * outputs + firstOutput, value,
                    weights.data() + filterRow * outputs + firstOutput, groupOutputs);
        }
      });
    });
    return makeArray<T>(element, shape, sums);
  });
}

} // namespace pliant::interpreter
