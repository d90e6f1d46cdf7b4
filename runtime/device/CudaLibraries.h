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

  /// The bytes of workspace that `run` needs, or nothing if the library has no algorithm for these sizes. artifact.fbs
  /// says what the sizes and the buffers are.
  virtual std::optional<size_t> workspaceFor(std::span<const int64_t> sizes) = 0;
  virtual void run(std::span<void *const> buffers, std::span<const int64_t> sizes, void *workspace) = 0;
};

/// Throws an artifact error that names the library if it is missing, or too new for the driver.
void openLibraryFor(format::Routine routine, int driverVersion);

std::unique_ptr<Routine> createRoutine(format::Routine routine, Stream &stream, int driverVersion);

} // namespace pliant::runtime
