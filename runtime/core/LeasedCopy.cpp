#include "runtime/core/LeasedCopy.h"

#include "runtime/core/Memory.h"

#include <csignal>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <system_error>
#include <thread>
#include <utility>

namespace pliant::runtime {
namespace {

std::atomic<int> underWay = 0;

/// A child would have the mapping, and no thread to replace it.
void waitForAll() {
  for (int count = underWay; count != 0; count = underWay)
    underWay.wait(count);
}

[[maybe_unused]] const int kForkHandler = pthread_atfork(waitForAll, nullptr, [] { underWay = 0; });

std::pair<time_t, long> lastChangeOf(int file) {
  struct stat status{};
  fstat(file, &status);
  return {status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

} // namespace

std::unique_ptr<LeasedCopy> LeasedCopy::tryLease(int file) {
  auto leased = std::make_unique<LeasedCopy>(fcntl(file, F_DUPFD_CLOEXEC, 0));
  // The holder of a lease is signalled when a writer comes, by default fatally. This one has no use for that.
  if (leased->file.number < 0 || fcntl(file, F_SETSIG, SIGURG) != 0 || fcntl(file, F_SETLEASE, F_RDLCK) != 0)
    return nullptr;
  fcntl(file, F_SETOWN, 0);
  return leased;
}

LeasedCopy::~LeasedCopy() {
  isUnwanted = true;
  if (finished.valid())
    finished.wait();
}

void LeasedCopy::start(std::span<std::byte> mapping, const std::function<bool()> &isIntact) {
  std::byte *copy = mapHugePages(mapping.size());
  auto done = std::make_shared<std::promise<void>>();
  finished = done->get_future();
  ++underWay;
  const auto work = [this, mapping, copy, done, isIntact, modified = lastChangeOf(file.number)] {
    replace(mapping, copy);
    // A file that was only touched is as good as before.
    if (!isUnwanted && !failed && lastChangeOf(file.number) != modified)
      failed = !isIntact();
    fcntl(file.number, F_SETLEASE, F_UNLCK);
    done->set_value();
    --underWay;
    underWay.notify_all();
  };
  try {
    // Detached, since the child of a fork could not join it.
    std::thread(work).detach();
  } catch (const std::system_error &) {
    work();
  }
}

/// Each piece takes the place of the file's pages at once, so memory never holds both in full.
void LeasedCopy::replace(std::span<std::byte> mapping, std::byte *copy) {
  constexpr size_t kPiece = 8 << 20;
  size_t done = 0;
  while (done < mapping.size() && !isUnwanted && !failed) {
    const size_t bytes = std::min(kPiece, mapping.size() - done);
    failed = readAt(file.number, done, {copy + done, bytes}) != 0 || mprotect(copy + done, bytes, PROT_READ) != 0 ||
             mremap(copy + done, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, &mapping[done]) == MAP_FAILED;
    done += failed ? 0 : bytes;
  }
  if (done < mapping.size())
    munmap(copy + done, mapping.size() - done);
}

} // namespace pliant::runtime
