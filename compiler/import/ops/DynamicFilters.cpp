// The taps go a few at a time: what they see is gathered and multiplied by them. So memory does not grow with a filter.
#include "compiler/import/Loop.h"
#include "compiler/import/ops/Window.h"

namespace pliant::importer {
namespace {

constexpr int64_t kTapsAtOnce = 32;

/// The offsets, in a row-major tensor of `shape`, of the points of a grid that has `counts` points `steps` apart.
Tensor gridOffsets(Emitter &emitter, ArrayRef<Dim> shape, ArrayRef<Dim> counts, ArrayRef<int64_t> steps) {
  Tensor offsets = scalarOf(emitter, 0);
  for (auto [size, count, step] : llvm::zip_equal(shape, counts, steps))
    offsets = offsets.unsqueeze(-1) * size + arange(emitter, count) * Dim(step);
  return offsets.flatten();
}

} // namespace

Tensor slideDynamicFilter(Tensor x, Tensor filter, int64_t groups, const Window &window, const Shape &sizes) {
  Emitter &emitter = x.emitter();
  Dim images = x.size(0), in = filter.size(1), out = floorDiv(filter.size(0), groups);
  Shape padded;
  for (int64_t axis : llvm::seq(window.rank))
    padded.push_back(max((sizes[axis] - 1) * window.strides[axis] + window.span(axis), 0));
  Tensor starts = gridOffsets(emitter, padded, sizes, window.strides).unsqueeze(1);
  Tensor taps = gridOffsets(emitter, padded, window.extents, window.dilations);
  Tensor pixels = x.pad(joined(0, 0, window.low), joined(images, x.size(1), padded), x.scalarLike(0))
                      .reshape({images, groups, in, product(padded)})
                      .transpose({1, 0, 3, 2});
  Tensor weights = filter.reshape({groups, out, in, taps.count()}).transpose({0, 3, 2, 1});

  Dim rows = images * product(sizes);
  auto multiply = [&](Dim first) {
    Dim count = max(min(taps.count() - first, kTapsAtOnce), 0);
    return matmul(pixels.take(starts + taps.slice(0, first, count), 2).reshape({groups, rows, count * in}),
                  weights.slice(1, first, count).reshape({groups, count * in, out}));
  };
  auto trip = [&](Dim number, const Tensors &sums) { return Trip{{sums[0] + multiply(number * kTapsAtOnce)}}; };
  Dim trips = ceilDiv(taps.count(), kTapsAtOnce);
  Tensor y = emitter.knows(kTapsAtOnce - taps.count())
                 ? multiply(0)
                 : repeat(emitter, trips, x.scalarLike(0).expand({groups, rows, out}), trip).state[0];
  return y.moveAxis(0, 1).reshape(joined(images, sizes, filter.size(0)));
}

} // namespace pliant::importer
