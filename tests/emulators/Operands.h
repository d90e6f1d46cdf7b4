// What the emulators share: bfloat16 as x86 reads it, and operands in memory.
#pragma once

#include "bench/FakeCpuid.h"

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <utility>

inline float flushed(float x) { return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x; }
inline float halfOf(uint32_t word, int half) {
  return flushed(std::bit_cast<float>(half == 0 ? word << 16 : word >> 16 << 16));
}

struct Address {
  int64_t base = 0, index = 0; ///< The base includes the displacement, and the index its scale.

  /// A tile's row lies `row` times the index from the base.
  void *sum(int64_t row = 1) const { return std::bit_cast<void *>(base + row * index); }
};

/// `next` points at the ModRM byte, and moves past the operand. A displacement of one byte counts in `unit`s.
inline Address addressOf(const uint8_t *&next, unsigned extension, int64_t unit, const greg_t *registers) {
  constexpr std::array<int, 16> kNames = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                          REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
  const unsigned mode = *next >> 6;
  unsigned base = *next++ & 7;
  Address address;
  if (base == 4) {
    if (const unsigned index = (*next >> 3 & 7) | (extension & 2) << 2; index != 4)
      address.index = registers[kNames[index]] << (*next >> 6);
    base = *next++ & 7;
  }
  if (mode == 0 && base == 5)
    std::abort();
  int32_t displacement = mode == 1 ? static_cast<int32_t>(static_cast<int8_t>(*next++) * unit) : 0;
  if (mode == 2)
    std::memcpy(&displacement, std::exchange(next, next + 4), 4);
  address.base = registers[kNames[base | (extension & 1) << 3]] + displacement;
  return address;
}
