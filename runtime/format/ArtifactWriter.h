#pragma once

#include "runtime/format/AtomicFile.h"
#include "runtime/format/Container.h"

namespace pliant::format {

/// Streams an artifact to disk, so that only one blob need be in memory at a time. The same calls give the same bytes.
/// Nothing appears at the path before `finish`. Failures throw a std::system_error that names the path.
class ArtifactWriter {
public:
  explicit ArtifactWriter(const std::filesystem::path &path);

  /// Stores weights or code, and returns their place for the model to refer to.
  Blob append(std::span<const std::byte> bytes);

  void finish(const ModelT &model);

private:
  void write(std::span<const std::byte> bytes);

  AtomicFile file;
  Checksum checksum;
};

} // namespace pliant::format
