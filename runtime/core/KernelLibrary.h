#pragma once

#include "runtime/core/Artifact.h"
#include "runtime/format/KernelAbi.h"

#include <memory>
#include <span>
#include <vector>

namespace pliant::runtime {

/// The best of an artifact's libraries that this CPU can run, loaded into the process.
class KernelLibrary {
public:
  /// `maxCpu` names a target whose features are the most that may be used, or is null.
  KernelLibrary(const Artifact &artifact, const char *maxCpu);

  /// In the order of Library.entries.
  std::span<const format::Kernel> kernels() const { return entries; }

private:
  struct Close {
    void operator()(void *handle) const;
  };

  std::unique_ptr<void, Close> handle;
  std::vector<format::Kernel> entries;
};

} // namespace pliant::runtime
