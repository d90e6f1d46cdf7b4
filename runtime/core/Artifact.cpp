#include "runtime/core/Artifact.h"

#include "runtime/core/Descriptor.h"
#include "runtime/core/Memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <system_error>

namespace pliant::runtime {

Artifact::Artifact(const std::string &path, Holding holding) : path(path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (file.number < 0 || fstat(file.number, &status) != 0)
    failToRead();
  if (!S_ISREG(status.st_mode))
    throw format::ArtifactError(path + " is not a Pliant artifact: it is " +
                                (S_ISDIR(status.st_mode) ? "a folder" : "not a regular file"));
  // A large file of another kind should cost nothing.
  std::array<std::byte, sizeof(format::Header)> start{};
  const size_t size = status.st_size;
  format::readHeader(read(file.number, 0, std::span(start).first(std::min(size, start.size()))), size, path);
  if (holding == Holding::Copy)
    copy(file.number, size);
  else
    map(file.number, size);
}

void Artifact::copy(int file, size_t size) {
  // Each piece is checked while it is still in the CPU's cache.
  constexpr size_t kPiece = 256 << 10;
  mapping = {mapHugePages(size), Unmap{size}};
  format::Checksum checksum;
  for (size_t offset = 0; offset < size; offset += kPiece) {
    const std::span piece(mapping.get() + offset, std::min(kPiece, size - offset));
    if (read(file, offset, piece).size() != piece.size())
      throw format::ArtifactError(path + " was cut short while it was being read");
    checksum.add(piece.subspan(offset == 0 ? sizeof(format::Header) : 0));
  }
  mprotect(mapping.get(), size, PROT_READ);
  root = &format::readContainer(bytes(), checksum, path);
}

void Artifact::map(int file, size_t size) {
  void *start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (start == MAP_FAILED)
    failToRead();
  mapping = {static_cast<std::byte *>(start), Unmap{size}};
  root = &format::readContainer(bytes(), path);
}

std::span<std::byte> Artifact::read(int file, size_t offset, std::span<std::byte> target) const {
  size_t done = 0;
  while (done < target.size()) {
    const ssize_t got = pread(file, target.data() + done, target.size() - done, static_cast<off_t>(offset + done));
    if (got == 0)
      break;
    if (got < 0 && errno != EINTR)
      failToRead();
    done += std::max<ssize_t>(got, 0);
  }
  return target.first(done);
}

void Artifact::failToRead() const {
  const std::string cause = std::generic_category().message(errno);
  throw format::ArtifactError("cannot read " + path + ": " + cause);
}

void Artifact::failDamaged(const std::string &cause) const {
  throw format::ArtifactError(path + " is damaged: " + cause);
}

void Artifact::Unmap::operator()(std::byte *start) const { munmap(start, size); }

} // namespace pliant::runtime
