#include "runtime/core/Artifact.h"

#include "runtime/core/CpuCount.h"
#include "runtime/core/Descriptor.h"
#include "runtime/core/LeasedCopy.h"
#include "runtime/core/Memory.h"
#include "runtime/core/Placement.h"

#include <atomic>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <system_error>
#include <thread>

namespace pliant::runtime {
namespace {

/// As readAt, from the start. Supplying fresh pages and filling them is work for the CPU, so threads share a large
/// file.
int readAll(int file, std::span<std::byte> target) {
  constexpr size_t kPiece = 4 << 20, kMostThreads = 8;
  std::atomic<size_t> next = 0;
  std::atomic<int> failure = 0;
  const auto work = [&] {
    for (size_t offset = 0; failure == 0 && (offset = next.fetch_add(kPiece)) < target.size();)
      if (const int code = readAt(file, offset, target.subspan(offset, std::min(kPiece, target.size() - offset))))
        failure = code;
  };
  const size_t pieces = target.size() / kPiece;
  const size_t threads = pieces < 2 ? 1 : std::min({pieces, static_cast<size_t>(availableCpus()), kMostThreads});
  std::vector<std::jthread> helpers;
  try {
    while (helpers.size() + 1 < threads)
      moveOffThisCpu(helpers.emplace_back(work).native_handle());
  } catch (const std::system_error &) { // NOLINT(bugprone-empty-catch): fewer threads will do.
  }
  work();
  helpers.clear();
  return failure;
}

} // namespace

Artifact::Artifact(const std::string &path, Holding holding) : path(path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (file.number < 0 || fstat(file.number, &status) != 0)
    failToRead(errno);
  if (!S_ISREG(status.st_mode))
    throw format::ArtifactError(path + " is not a Pliant artifact: it is " +
                                (S_ISDIR(status.st_mode) ? "a folder" : "not a regular file"));
  // A smaller file is copied in a few milliseconds.
  constexpr off_t kWorthLeasing = 32 << 20;
  if (holding == Holding::Copy && status.st_size >= kWorthLeasing) {
    copying = LeasedCopy::tryLease(file.number);
    fstat(file.number, &status);
  }
  const size_t size = status.st_size;

  // The header comes first, so that a large file of another kind costs nothing.
  std::vector<std::byte> header(std::min(size, sizeof(format::Header)));
  if (const int code = readAt(file.number, 0, header))
    failToRead(code);
  format::readHeader(header, size, path);

  if (copying) {
    mapping = {mapHugePages(size), Unmap{size}};
    if (mmap(mapping.get(), size, PROT_READ, MAP_PRIVATE | MAP_FIXED, file.number, 0) == MAP_FAILED)
      failToRead(errno);
  } else if (holding == Holding::Copy) {
    mapping = {mapHugePages(size), Unmap{size}};
    if (const int code = readAll(file.number, {mapping.get(), size}))
      failToRead(code);
    mprotect(mapping.get(), size, PROT_READ);
  } else {
    void *start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number, 0);
    if (start == MAP_FAILED)
      failToRead(errno);
    mapping = {static_cast<std::byte *>(start), Unmap{size}};
  }
  contents = {mapping.get(), size};
  root = &format::readContainer(contents, path);
  if (!copying)
    return;
  copying->start({mapping.get(), size}, [copy = contents, header, path] {
    try {
      format::readContainer(copy, path);
    } catch (const format::ArtifactError &) {
      return false;
    }
    return std::ranges::equal(header, copy.first(header.size()));
  });
}

Artifact::Artifact(const std::string &name, std::span<const std::byte> bytes) : path(name) {
  format::readHeader(bytes.first(std::min(bytes.size(), sizeof(format::Header))), bytes.size(), path);
  mapping = {mapHugePages(bytes.size()), Unmap{bytes.size()}};
  std::ranges::copy(bytes, mapping.get());
  mprotect(mapping.get(), bytes.size(), PROT_READ);
  contents = {mapping.get(), bytes.size()};
  root = &format::readContainer(contents, path);
}

Artifact::~Artifact() = default;

void Artifact::checkIntact() const {
  if (copying && copying->hasFailed())
    throw format::ArtifactError(path + " changed or could not be read before its copy was complete; load it again");
}

Artifact::Artifact(const Artifact &outer, const format::Blob &blob)
    : path(outer.path), contents(outer.bytes(blob)), root(&format::readContainer(contents, path)) {}

void Artifact::failToRead(int code) const {
  throw format::ArtifactError("cannot read " + path + ": " +
                              (code == ENODATA ? "it was cut short meanwhile" : std::generic_category().message(code)));
}

void Artifact::failDamaged(const std::string &cause) const {
  throw format::ArtifactError(path + " is damaged: " + cause);
}

void Artifact::Unmap::operator()(std::byte *start) const { munmap(start, size); }

} // namespace pliant::runtime
