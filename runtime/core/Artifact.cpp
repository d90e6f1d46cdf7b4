#include "runtime/core/Artifact.h"

#include "runtime/core/Descriptor.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <system_error>

namespace pliant::runtime {

Artifact::Artifact(const std::string &path) : path(path) {
  const auto failToRead = [&] {
    throw format::ArtifactError("cannot read " + path + ": " + std::generic_category().message(errno));
  };
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (file.number < 0 || fstat(file.number, &status) != 0)
    failToRead();
  if (!S_ISREG(status.st_mode))
    throw format::ArtifactError(path + " is not a Pliant artifact: it is " +
                                (S_ISDIR(status.st_mode) ? "a folder" : "not a regular file"));

  if (const size_t size = status.st_size; size > 0) {
    void *start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number, 0);
    if (start == MAP_FAILED)
      failToRead();
    mapping = {static_cast<std::byte *>(start), Unmap{size}};
  }
  root = &format::readContainer(bytes(), path);
}

void Artifact::failDamaged(const std::string &cause) const {
  throw format::ArtifactError(path + " is damaged: " + cause);
}

void Artifact::Unmap::operator()(std::byte *start) const { munmap(start, size); }

} // namespace pliant::runtime
