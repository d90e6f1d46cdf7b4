#pragma once

#include "runtime/format/Container.h"

#include <memory>
#include <span>
#include <string>

namespace pliant::runtime {

class LeasedCopy;

/// The contents of a file that have passed the container's checks.
class Artifact {
public:
  enum class Holding : uint8_t {
    Copy,   ///< Nothing that happens to the file afterwards matters.
    Mapping ///< Processes share the memory, and see any change that is made to the file in place.
  };

  /// Throws a format::ArtifactError, or a limit error if there is no memory for the copy.
  explicit Artifact(const std::string &path, Holding holding = Holding::Copy);
  /// A copy of these bytes, which messages call `name`.
  Artifact(const std::string &name, std::span<const std::byte> bytes);
  /// One that lies in a blob of another, which must outlive it.
  Artifact(const Artifact &outer, const format::Blob &blob);
  Artifact(const Artifact &) = delete;
  Artifact &operator=(const Artifact &) = delete;
  ~Artifact();

  /// Throws a format::ArtifactError if the file changed before it had been copied, which takes a stopped process.
  void checkIntact() const;

  const std::string &name() const { return path; }
  const format::Model &model() const { return *root; }
  std::span<const std::byte> bytes() const { return contents; }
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

  [[noreturn]] void failToRead(int code) const;

  std::string path;
  std::unique_ptr<std::byte, Unmap> mapping;
  std::unique_ptr<LeasedCopy> copying;
  std::span<const std::byte> contents;
  const format::Model *root = nullptr;
};

} // namespace pliant::runtime
