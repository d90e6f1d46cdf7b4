#include "compiler/interpret/StridedCopy.h"

#include "compiler/support/Error.h"

#include <cstring>

namespace pliant::interpreter {
namespace {

/// Strides are in bytes.
struct Axis {
  int64_t size, sourceStride, targetStride;
};

/// Few enough elements that the cache lines of both sides stay in L1.
constexpr int64_t kBlockElements = 4096;
/// Rows run along the last axis, which keeps the stores in order, unless that makes them shorter than this.
constexpr int64_t kShortestRow = 8;
/// A run that fills a cache line gains nothing from blocking.
constexpr int64_t kLongRunBytes = 64;

template <typename Body>
void forEachPosition(ArrayRef<Axis> axes, const std::byte *source, std::byte *target, const Body &body) {
  if (axes.empty())
    return body(source, target);
  Axis axis = axes.front();
  for (int64_t i = 0; i < axis.size; ++i, source += axis.sourceStride, target += axis.targetStride) {
    if (axes.size() == 1)
      body(source, target);
    else
      forEachPosition(axes.drop_front(), source, target, body);
  }
}

/// Halving the longest axis ends in blocks that are compact on both sides, whatever the permutation.
template <size_t Bytes>
void copyInBlocks(SmallVector<Axis, 8> axes, int64_t count, const std::byte *source, std::byte *target) {
  Axis &longest = *llvm::max_element(llvm::reverse(axes), [](Axis a, Axis b) { return a.size < b.size; });
  if (count <= kBlockElements) {
    if (axes.back().size < kShortestRow)
      std::swap(longest, axes.back());
    Axis row = axes.pop_back_val();
    return forEachPosition(axes, source, target, [row](const std::byte *from, std::byte *to) {
      Axis local = row; // Stores through std::byte could alias the closure.
      for (int64_t i = 0; i < local.size; ++i)
        std::memcpy(to + i * local.targetStride, from + i * local.sourceStride, Bytes);
    });
  }
  int64_t size = longest.size, half = size / 2;
  longest.size = half;
  copyInBlocks<Bytes>(axes, count / size * half, source, target);
  longest.size = size - half;
  copyInBlocks<Bytes>(axes, count / size * (size - half), source + half * longest.sourceStride,
                      target + half * longest.targetStride);
}

} // namespace

void copyStrided(ArrayRef<int64_t> shape, int64_t elementBytes, const std::byte *source,
                 ArrayRef<int64_t> sourceStrides, std::byte *target, ArrayRef<int64_t> targetStrides) {
  int64_t count = countElements(shape);
  if (count == 0)
    return;

  SmallVector<Axis, 8> axes{{1, 0, 0}};
  for (auto [size, sourceStride, targetStride] : llvm::zip_equal(shape, sourceStrides, targetStrides)) {
    if (size == 1)
      continue;
    Axis axis{size, sourceStride * elementBytes, targetStride * elementBytes};
    if (axes.back().sourceStride == size * axis.sourceStride && axes.back().targetStride == size * axis.targetStride)
      axis.size *= axes.pop_back_val().size;
    axes.push_back(axis);
  }

  Axis last = axes.back();
  int64_t runBytes = last.size * elementBytes;
  if (last.sourceStride == elementBytes && last.targetStride == elementBytes && runBytes >= kLongRunBytes)
    return forEachPosition(ArrayRef(axes).drop_back(), source, target,
                           [=](const std::byte *from, std::byte *to) { std::memcpy(to, from, runBytes); });
  switch (elementBytes) {
  case 1:
    return copyInBlocks<1>(axes, count, source, target);
  case 2:
    return copyInBlocks<2>(axes, count, source, target);
  case 4:
    return copyInBlocks<4>(axes, count, source, target);
  case 8:
    return copyInBlocks<8>(axes, count, source, target);
  default:
    throw InternalError("cannot copy elements of " + std::to_string(elementBytes) + " bytes");
  }
}

} // namespace pliant::interpreter
