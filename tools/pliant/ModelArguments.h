#pragma once

#include "compiler/config/Providers.h"
#include "measure/Runtime.h"

namespace pliant::tool {

/// A command line that makes no sense.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The arguments that say which model to use, how to load it, and what to feed it.
struct ModelArguments {
  std::filesystem::path path;
  CompileOptions compile;
  int64_t threads = 0;
  uint64_t memoryLimit = 0;
  std::string maxCpu;
  std::vector<std::string> inputs; ///< Each is NAME=FILE.npy.

  /// Whether `path` is meant as an artifact, even a broken one, and not as a source model.
  bool namesArtifact() const;
  /// Keeps the command from writing over any file that these arguments have it read. Its `output`, which may be empty,
  /// is checked at once.
  void protectFiles(const std::filesystem::path &output) const;
  /// The sizes that --dim asks for. On an artifact that is all it does, so it stops being a compile option.
  measure::Sizes takeSizes();
  /// Opens the artifact, or that of the source model, from the cache if it is there.
  measure::Artifact open() const;
  measure::Model load(const pliant_artifact &artifact) const;
  measure::Feed readInputs(const pliant_model &model) const;
};

} // namespace pliant::tool
