#pragma once

#include "compiler/shape/Dim.h"

#include "llvm/ADT/SmallVector.h"

namespace pliant::cpu {

/// Lanes that lie close together, at fixed distances from the first, are loaded as one run and shuffled into place,
/// which is several times quicker than a gather. This gives those distances for an `offset` that varies with `lane`,
/// or nothing if they are not like that.
inline llvm::SmallVector<int64_t> closeLanes(Dim offset, Dim lane, int64_t width) {
  constexpr int64_t kMostVectors = 4;
  llvm::SmallVector<int64_t> distances;
  for (int64_t number = 0; number < width; ++number) {
    int64_t distance = (offset.substitute(lane, number) - offset.substitute(lane, 0)).constant().value_or(-1);
    if (distance < 0 || distance >= kMostVectors * width)
      return {};
    distances.push_back(distance);
  }
  return distances;
}

} // namespace pliant::cpu
