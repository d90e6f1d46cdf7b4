// The contract between generated CPU kernels and whatever launches them. Stored artifacts depend on it.
#pragma once

#include <cstdint>

namespace pliant::format {

/// Arenas, scratch and weights start at a multiple of this. Inputs and outputs need only their element's alignment.
inline constexpr int64_t kBufferAlignment = 64;

/// Where a kernel reports an index that is out of range. It then reads nothing at that index and carries on.
/// One per thread, zeroed by the launcher. A kernel writes to it only on a fault.
struct KernelStatus {
  int64_t fault;  ///< 0, or one more than the position of the message in the launch's `faults`.
  int64_t index;  ///< The offending index.
  int64_t extent; ///< The size of the axis that it indexed.
};

/// Runs tasks [begin, end). Tasks are independent, and the result is the same however they are split among threads.
/// `buffers` holds the inputs, then the outputs. `scratch` is private to the calling thread, and its contents are
/// arbitrary on entry. A kernel calls no library and uses at most 64 KiB of stack.
using Kernel = void (*)(void *const *buffers, const int64_t *symbols, int64_t begin, int64_t end, void *scratch,
                        KernelStatus *status);

} // namespace pliant::format
