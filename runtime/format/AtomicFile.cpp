#include "runtime/format/AtomicFile.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <fcntl.h>
#include <random>
#include <sys/stat.h>
#include <system_error>
#include <unistd.h>
#include <utility>

namespace pliant::format {
namespace {

std::atomic<const char *> latestUnfinished;

void forget(const char *name) { latestUnfinished.compare_exchange_strong(name, nullptr); }

} // namespace

AtomicFile::AtomicFile(const std::filesystem::path &path) : displayName(path.string()) {
  struct stat existing{};
  const bool exists = stat(path.c_str(), &existing) == 0;
  if (exists && S_ISDIR(existing.st_mode))
    fail(EISDIR);
  // Renaming would replace a device or a pipe instead of writing to it.
  if (exists && !S_ISREG(existing.st_mode))
    throw std::system_error(EINVAL, std::generic_category(), "cannot write " + displayName + ": not a regular file");
  std::error_code error;
  destination = std::filesystem::weakly_canonical(path, error);
  if (error)
    fail(error.value());

  temporary = destination.parent_path() / temporaryName();
  descriptor =
      open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? existing.st_mode & 0777 : 0666);
  if (descriptor < 0)
    fail(errno);
  latestUnfinished = temporary.c_str();
}

std::string AtomicFile::temporaryName() {
  std::random_device random;
  return ".pliant-" + std::to_string(random()) + std::to_string(random()) + ".tmp";
}

AtomicFile::~AtomicFile() {
  if (descriptor >= 0)
    close(descriptor);
  if (!temporary.empty()) {
    unlink(temporary.c_str());
    forget(temporary.c_str());
  }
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
  if (close(std::exchange(descriptor, -1)) != 0 || rename(temporary.c_str(), destination.c_str()) != 0)
    fail(errno);
  forget(temporary.c_str());
  temporary.clear();
}

void AtomicFile::removeUnfinished() noexcept {
  if (const char *name = latestUnfinished.exchange(nullptr))
    unlink(name);
}

void AtomicFile::fail(int code) const {
  throw std::system_error(code, std::generic_category(), "cannot write " + displayName);
}

} // namespace pliant::format
