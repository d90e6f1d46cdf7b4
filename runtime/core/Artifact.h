#pragma once

#include "runtime/format/Container.h"

#include <memory>
#include <span>
#include <string>

namespace pliant::runtime {

/// A mapped file that has passed the container's checks.
class Artifact {
public:
  /// Throws a format::ArtifactError.
  explicit Artifact(const std::string &path);

  const std::string &name() const { return path; }
  const format::Model &model() const { return *root; }
  std::span<const std::byte> bytes() const { return {mapping.get(), mapping.get_deleter().size}; }
  std::span<const std::byte> bytes(const format::Blob &blob) const {
    return bytes().subspan(blob.offset(), blob.size());
  }

  /// Throws a format::ArtifactError for contents that no compiler would write.
  [[noreturn]] void failDamaged(const std::string &cause) const;

private:
  struct Unmap {
    size_t size;
    void operator()(std::byte *start) const;
  };

  std::string path;
  std::unique_ptr<std::byte, Unmap> mapping;
  const format::Model *root;
};

} // namespace pliant::runtime
