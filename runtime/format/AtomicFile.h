#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace pliant::format {

/// A file that appears whole or not at all. It is written under a temporary name beside its destination, and renamed by
/// `commit`. Destroying it before that leaves any existing file as it was. Failures throw a std::system_error that
/// names the destination.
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
  /// Removes the temporary file most recently begun, if it is unfinished. For the signal handler of a dying process.
  static void removeUnfinished() noexcept;

private:
  [[noreturn]] void fail(int code) const;

  std::string displayName;
  std::filesystem::path destination;
  std::string temporary; ///< Empty once committed.
  int descriptor = -1;
  uint64_t end = 0;
};

} // namespace pliant::format
