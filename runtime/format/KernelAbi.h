// The contract between generated CPU kernels and whatever launches them. Stored artifacts depend on it.
#pragma once

#include <cstdint>

namespace pliant::format {

/// Arenas, scratch and weights start at a multiple of this. Inputs and outputs need only their element's alignment.
inline constexpr int64_t kBufferAlignment = 64;

/// One for each thread, which the launcher has zeroed when the thread first calls the kernel in a launch.
struct alignas(128) KernelStatus {
  // An index that is out of range. The kernel reads nothing there and carries on.
  int64_t fault;  ///< 0, or one more than the position of the message in the launch's `faults`.
  int64_t index;  ///< The offending index.
  int64_t extent; ///< The size of the axis that it indexed.

  /// For the kernel to note what its last call left in the thread's scratch.
  int64_t prepared;
};

/// Runs tasks [begin, end). Tasks are independent, and the result is the same however they are split among threads.
/// `scratch` is private to the calling thread, and keeps its contents
/// for the length of a launch. A kernel calls no library and uses at most 64 KiB of stack.
using Kernel = void (*)(void *const *buffers, const int64_t *symbols, int64_t begin, int64_t end, void *scratch,
                        KernelStatus *status);

} // namespace pliant::format
