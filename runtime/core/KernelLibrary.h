#pragma once

#include "runtime/core/Artifact.h"

#include <memory>
#include <span>
#include <vector>

namespace pliant::runtime {

/// The best of an artifact's libraries that this CPU can run, loaded into the process.
class KernelLibrary {
public:
  /// `maxCpu` names a target whose features are the most that may be used, or is null.
  KernelLibrary(const Artifact &artifact, const char *maxCpu);

  /// Its position in Model.libraries.
  size_t number() const { return chosen; }
  const char *target() const { return targetName; }
  /// In the order of Library.entries.
  std::span<void *const> entries() const { return addresses; }

private:
  struct Close {
    void operator()(void *handle) const;
  };

  std::unique_ptr<void, Close> handle;
  size_t chosen;
  const char *targetName = "";
  std::vector<void *> addresses;
};

} // namespace pliant::runtime
