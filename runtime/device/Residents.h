#pragma once

#include "runtime/device/Engine.h"

#include <deque>

namespace pliant::runtime {

/// What a model keeps on its devices and in its engines, for all its runs. Without any, it opens nothing.
class Residents {
public:
  /// Uploads the weights that belong on a device, and points their `buffers` there. decodeProgram must have checked the
  /// artifact.
  Residents(const Artifact &artifact, std::span<void *> buffers, int threads);

  const format::DeviceKernel &kernel(int64_t number) const { return *kernels.at(number); }
  /// Compiles it at its first use. Null for a library's routine.
  void *moduleOf(const format::DeviceKernel &kernel) const;
  const Engine &engine(int64_t number) const { return engines.at(number); }

private:
  struct Module {
    std::mutex mutex;
    std::shared_ptr<void> loaded;
  };

  const Artifact &artifact;
  std::vector<const format::DeviceKernel *> kernels;
  mutable std::deque<Module> modules;
  std::vector<DeviceBlock> weights;
  std::deque<Engine> engines;
};

} // namespace pliant::runtime
