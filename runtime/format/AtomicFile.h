#pragma once

#include "runtime/format/Leftover.h"

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace pliant::format {

/// A file that appears whole or not at all. It is written beside its destination, and renamed by `commit`. Until then
/// any existing file stays as it was, and the new one has no name, so a kill leaves nothing; on a file system that
/// cannot do that, such as NFS, it has a temporary one. Failures throw a std::system_error that names the destination,
/// or an OverwriteError if that is a protected file.
class AtomicFile {
public:
  /// A symbolic link is followed. Anything that exists and is not a regular file is refused.
  explicit AtomicFile(const std::filesystem::path &path);
  AtomicFile(const AtomicFile &) = delete;
  AtomicFile &operator=(const AtomicFile &) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes) { writeAt(end, bytes); }
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  void writeAt(uint64_t offset, std::span<const std::byte> bytes);
  uint64_t size() const { return end; }
  void commit();

  /// ".pliant-", random digits and ".tmp".
  static std::string temporaryName();

private:
  std::filesystem::path resolve(const std::filesystem::path &path) const;
  [[noreturn]] void fail(int code) const;

  const std::string displayName;
  const std::filesystem::path destination, temporary;
  const Leftover leftover;
  bool isNamed = false; ///< Whether `temporary` exists.
  int descriptor = -1;
  uint64_t end = 0;
};

/// An AtomicFile that is written in one go.
inline void writeFile(const std::filesystem::path &path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

} // namespace pliant::format
