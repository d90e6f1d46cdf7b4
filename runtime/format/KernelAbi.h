// The contract between generated CPU kernels and whatever launches them, by its names in C++.
#pragma once

#include "runtime/format/pliant_host.h"

namespace pliant::format {

inline constexpr int64_t kBufferAlignment = PLIANT_ALIGNMENT;
using KernelStatus = pliant_kernel_status;
using Kernel = pliant_kernel *;

} // namespace pliant::format
