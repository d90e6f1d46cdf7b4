// Kernels written by hand to the ABI of generated ones. Each task is one element.
#include "runtime/format/KernelAbi.h"

#define KERNEL(name)                                                                                                   \
  extern "C" void name(void *const *buffers, const int64_t *symbols, int64_t begin, int64_t end, void *scratch,        \
                       pliant::format::KernelStatus *status)

/// output = input * symbols[0], by way of scratch, so that sharing it between threads would show.
KERNEL(scale) {
  auto *staged = static_cast<volatile float *>(scratch);
  for (int64_t i = begin; i < end; ++i) {
    *staged = static_cast<const float *>(buffers[0])[i];
    static_cast<float *>(buffers[1])[i] = *staged * static_cast<float>(symbols[0]);
  }
}

/// output = table[indices], where the table has symbols[0] elements.
KERNEL(gather) {
  for (int64_t i = begin; i < end; ++i) {
    const int64_t index = static_cast<const int64_t *>(buffers[1])[i];
    if (index < 0 || index >= symbols[0])
      *status = {1, index, symbols[0]};
    else
      static_cast<float *>(buffers[2])[i] = static_cast<const float *>(buffers[0])[index];
  }
}

/// output = symbols, which shows a test the registers.
KERNEL(reveal) {
  for (int64_t i = begin; i < end; ++i)
    static_cast<int64_t *>(buffers[0])[i] = symbols[i];
}

KERNEL(edition) { *static_cast<int64_t *>(buffers[0]) = EDITION; }
