#pragma once

#include <cstddef>
#include <span>
#include <tuple>

namespace pliant {

/// Multiplies each run of `rotation` values, a power of two, by Sylvester's Hadamard matrix, as `graph.encode` does.
/// Doing so twice multiplies them by `rotation`.
inline void rotateRuns(std::span<float> values, size_t rotation) {
  for (size_t distance = 1; distance < rotation; distance *= 2)
    for (size_t start = 0; start < values.size(); start += 2 * distance)
      for (size_t low = start, high = start + distance; low < start + distance; ++low, ++high)
        std::tie(values[low], values[high]) = std::pair(values[low] + values[high], values[low] - values[high]);
}

} // namespace pliant
