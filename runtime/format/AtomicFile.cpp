#include "runtime/format/AtomicFile.h"

#include "runtime/format/ProtectedFiles.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <fcntl.h>
#include <random>
#include <sys/stat.h>
#include <system_error>
#include <unistd.h>
#include <utility>

namespace pliant::format {

AtomicFile::AtomicFile(const std::filesystem::path &path)
    : displayName(path.string()), destination(resolve(path)), temporary(destination.parent_path() / temporaryName()),
      leftover(Leftover::Kind::Path, temporary) {
  refuseIfProtected(path);
  struct stat existing{};
  const bool exists = stat(destination.c_str(), &existing) == 0;
  const mode_t mode = exists ? existing.st_mode & 0777 : 0666;
  descriptor = open(destination.parent_path().c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
  isNamed = descriptor < 0;
  if (isNamed)
    descriptor = open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor < 0)
    fail(errno);
}

std::filesystem::path AtomicFile::resolve(const std::filesystem::path &path) const {
  namespace fs = std::filesystem;
  std::error_code error, ignored;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(path, ignored), error);
  for (const fs::file_status status : {fs::status(path, ignored), fs::status(resolved, ignored)}) {
    if (fs::is_directory(status))
      fail(EISDIR);
    // Renaming would replace a device or a pipe instead of writing to it.
    if (fs::is_other(status))
      throw std::system_error(EINVAL, std::generic_category(), "cannot write " + displayName + ": not a regular file");
  }
  if (error || resolved.empty())
    fail(error ? error.value() : ENOENT);
  return resolved;
}

std::string AtomicFile::temporaryName() {
  std::random_device random;
  return ".pliant-" + std::to_string(random()) + std::to_string(random()) + ".tmp";
}

AtomicFile::~AtomicFile() {
  if (descriptor >= 0)
    close(descriptor);
  if (isNamed)
    unlink(temporary.c_str());
}

void AtomicFile::writeAt(uint64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR)
      continue;
    if (written < 0)
      fail(errno);
    bytes = bytes.subspan(written);
    offset += written;
  }
  end = std::max(end, offset);
}

void AtomicFile::commit() {
  refuseIfProtected(displayName); // The list may have grown.
  // A link cannot replace a file, so it takes a rename too.
  const std::string unnamed = "/proc/self/fd/" + std::to_string(descriptor);
  if (!isNamed && linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, temporary.c_str(), AT_SYMLINK_FOLLOW) != 0)
    fail(errno);
  isNamed = true;
  if (close(std::exchange(descriptor, -1)) != 0 || rename(temporary.c_str(), destination.c_str()) != 0)
    fail(errno);
  isNamed = false;
}

void AtomicFile::fail(int code) const {
  throw std::system_error(code, std::generic_category(), "cannot write " + displayName);
}

} // namespace pliant::format
