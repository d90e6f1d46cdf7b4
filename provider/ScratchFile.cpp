#include "provider/ScratchFile.h"

#include <fcntl.h>
#include <filesystem>
#include <sys/stat.h>
#include <unistd.h>

namespace pliant::provider {
namespace {

[[noreturn]] void failOnScratch() {
  throw std::system_error(errno, std::generic_category(),
                          "cannot use a temporary file in " + std::filesystem::temp_directory_path().string());
}

int openScratch() {
  std::string path = std::filesystem::temp_directory_path() / "pliant-XXXXXX";
  const int descriptor = mkostemp(path.data(), O_CLOEXEC | O_APPEND);
  if (descriptor < 0)
    failOnScratch();
  unlink(path.c_str());
  return descriptor;
}

} // namespace

ScratchFile::ScratchFile() : descriptor(openScratch()) {}
ScratchFile::~ScratchFile() { close(descriptor); }

void ScratchFile::append(std::string_view bytes) {
  while (!bytes.empty())
    if (const ssize_t written = write(descriptor, bytes.data(), bytes.size()); written >= 0)
      bytes.remove_prefix(written);
    else if (errno != EINTR)
      failOnScratch();
}

void ScratchFile::resize(uint64_t bytes) {
  if (ftruncate(descriptor, static_cast<off_t>(bytes)) != 0)
    failOnScratch();
}

uint64_t ScratchFile::size() const {
  struct stat status{};
  if (fstat(descriptor, &status) != 0)
    failOnScratch();
  return status.st_size;
}

std::string ScratchFile::read() const {
  std::string bytes(size(), '\0');
  if (pread(descriptor, bytes.data(), bytes.size(), 0) < 0)
    failOnScratch();
  return bytes;
}

} // namespace pliant::provider
