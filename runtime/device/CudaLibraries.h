// Matmuls by cuBLASLt and convolutions by cuDNN, in float32 throughout: neither may round its factors to TF32.
#pragma once

#include "runtime/device/Device.h"

namespace pliant::runtime {

/// A library's state for one stream, with a plan for each set of sizes that it has met lately.
class Routine {
public:
  Routine() = default;
  Routine(const Routine &) = delete;
  Routine &operator=(const Routine &) = delete;
  virtual ~Routine() = default;

  /// artifact.fbs says what they are.
  virtual void run(std::span<void *const> buffers, std::span<const int64_t> sizes) = 0;
};

/// Throws an artifact error that names the library if it is missing.
void openLibraryFor(format::Routine routine);

std::unique_ptr<Routine> createMatmul(Device &device, Stream &stream);
std::unique_ptr<Routine> createConvolution(Device &device, Stream &stream);

} // namespace pliant::runtime
