// Arithmetic on sizes that come from a caller's inputs. Each function throws rather than overflow.
#pragma once

#include "runtime/core/Error.h"

#include <concepts>
#include <cstdint>

namespace pliant::runtime {

[[noreturn, gnu::cold]] inline void failOverflow() {
  throw Error(PLIANT_ERROR_LIMIT, "these inputs lead to a size that overflows 64 bits");
}

inline int64_t add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum))
    failOverflow();
  return sum;
}

inline int64_t multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product))
    failOverflow();
  return product;
}

template <std::integral Size>
Size roundUp(Size bytes, std::type_identity_t<Size> multiple) {
  if (__builtin_add_overflow(bytes, multiple - 1, &bytes))
    failOverflow();
  return bytes / multiple * multiple;
}

/// Throws an input error if it is negative.
inline uint64_t byteCount(int64_t bytes) {
  if (bytes < 0) [[unlikely]]
    throw Error(PLIANT_ERROR_INPUT, "these inputs lead to a tensor of negative size");
  return bytes;
}

} // namespace pliant::runtime
