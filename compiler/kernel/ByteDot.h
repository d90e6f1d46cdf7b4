#pragma once

#include "compiler/kernel/Kernel.h"

namespace pliant::kernel {

/// Adds to each lane of `total` the four products of its unsigned bytes in `u` and its signed bytes in `s`. All are
/// vectors of i32, and nothing saturates. `isSmall` promises that no byte of `u` is above 127.
Value dotBytes(Kernel &kernel, Value u, Value s, Value total, bool isSmall = false);

} // namespace pliant::kernel
