#pragma once

#include "compiler/kernel/Kernel.h"

namespace pliant::kernel {

/// Adds to each lane of `total` the four products of its unsigned bytes in `u` and its signed bytes in `s`. All are
/// vectors of i32, and nothing saturates. `isSmall` promises that no byte of `u` is above 127.
Value dotBytes(Kernel &kernel, Value u, Value s, Value total, bool isSmall = false);

// AVX2 multiplies pairs of 16 bits. A word of bytes makes two such pairs: its even bytes, and its odd.

bool multipliesPairs(const Target &target, int64_t width);
/// One pair of each word of signed bytes.
Value widenSigned(Emitter &emit, Value words, int64_t member);
/// Both pairs of each word of unsigned bytes, in an i64.
Value widenUnsigned(Emitter &emit, Value words);
Value dotPairs(Emitter &emit, Value left, Value right, Value total);

} // namespace pliant::kernel
