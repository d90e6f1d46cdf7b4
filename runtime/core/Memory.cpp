#include "runtime/core/Memory.h"

#include "runtime/core/Checked.h"
#include "runtime/core/Error.h"
#include "runtime/format/KernelAbi.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <mutex>
#include <pthread.h>
#include <sys/mman.h>
#include <vector>

namespace pliant::runtime {
namespace {

constexpr size_t kPage = 4096, kHugePage = size_t{2} << 20;

/// Counts the calls of dropRecycledBlocks.
std::atomic<uint32_t> currentEra;

[[noreturn]] void failToAllocate(size_t bytes) {
  throw Error(PLIANT_ERROR_LIMIT, "out of memory: cannot allocate " + std::to_string(bytes) + " bytes");
}

class BlockCache {
public:
  /// Never destroyed, as outputs may be freed during the process's exit.
  static BlockCache &instance() {
    static BlockCache &cache = *new BlockCache;
    return cache;
  }

  /// The most recently freed block that fits without much waste, as the likeliest to be in the CPU's caches.
  Block take(size_t bytes) {
    const std::scoped_lock lock(mutex);
    const auto found = std::find_if(blocks.rbegin(), blocks.rend(), [&](const Block &block) {
      return block.size() >= bytes && block.size() / 2 <= bytes;
    });
    if (found == blocks.rend())
      return {};
    Block block = std::move(*found);
    blocks.erase(std::next(found).base());
    totalBytes -= block.size();
    return block;
  }

  void give(Block block) {
    const std::scoped_lock lock(mutex);
    if (block.size() > kMaxBytes || block.isStale())
      return;
    while (blocks.size() == kMaxBlocks || totalBytes + block.size() > kMaxBytes) {
      totalBytes -= blocks.front().size();
      blocks.erase(blocks.begin());
    }
    totalBytes += block.size();
    blocks.push_back(std::move(block));
  }

  void clear() {
    const std::scoped_lock lock(mutex);
    ++currentEra;
    blocks.clear();
    totalBytes = 0;
  }

private:
  static constexpr size_t kMaxBytes = size_t{256} << 20;
  static constexpr size_t kMaxBlocks = 512;

  BlockCache() {
    blocks.reserve(kMaxBlocks);
    // Holding the lock across a fork keeps the child from inheriting it from a thread that it does not have.
    const auto unlock = [] { instance().mutex.unlock(); };
    pthread_atfork([] { instance().mutex.lock(); }, unlock, unlock);
  }

  std::mutex mutex;
  std::vector<Block> blocks; ///< Oldest first.
  size_t totalBytes = 0;
};

// Made at start-up, so that no fork can find another thread in the middle of making it.
[[maybe_unused]] const BlockCache &kEagerCache = BlockCache::instance();

/// Null if the system refuses.
std::byte *tryMapHugePages(size_t bytes) {
  const size_t usable = roundUp(bytes, kPage), spare = bytes >= kHugePage ? kHugePage : 0;
  void *whole = mmap(nullptr, usable + spare, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (whole == MAP_FAILED || spare == 0)
    return whole == MAP_FAILED ? nullptr : static_cast<std::byte *>(whole);
  const size_t before = -reinterpret_cast<uintptr_t>(whole) % kHugePage;
  std::byte *first = static_cast<std::byte *>(whole) + before;
  if (before != 0)
    munmap(whole, before);
  munmap(first + usable, spare - before);
  madvise(first, usable, MADV_HUGEPAGE);
  return first;
}

std::byte *mapGuarded(size_t bytes) {
  const size_t usable = roundUp(bytes, kPage);
  void *whole = mmap(nullptr, usable + 2 * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (whole == MAP_FAILED)
    return nullptr;
  std::byte *first = static_cast<std::byte *>(whole) + kPage;
  mprotect(first, usable, PROT_READ | PROT_WRITE);
  return first + usable - bytes;
}

} // namespace

const bool kGuardsPages = std::getenv("PLIANT_GUARD_PAGES") != nullptr;

size_t sizeClass(size_t bytes) {
  const size_t step = std::max<size_t>(std::bit_floor(bytes) / 8, format::kBufferAlignment);
  return roundUp(std::max<size_t>(bytes, 1), step);
}

std::byte *mapHugePages(size_t bytes) {
  std::byte *memory = tryMapHugePages(bytes);
  if (!memory)
    failToAllocate(bytes);
  return memory;
}

void Block::Free::operator()(std::byte *memory) const {
  const size_t usable = roundUp(bytes, kPage);
  if (kGuardsPages)
    munmap(memory + bytes - usable - kPage, usable + 2 * kPage);
  else if (bytes >= kHugePage)
    munmap(memory, bytes);
  else
    std::free(memory);
}

Block::Block(size_t leastBytes) : era(currentEra) {
  if (leastBytes > PTRDIFF_MAX)
    failToAllocate(leastBytes);
  if (kGuardsPages) {
    const size_t bytes = roundUp(leastBytes, format::kBufferAlignment);
    start = {mapGuarded(bytes), Free{bytes}};
  } else if (const size_t bytes = sizeClass(leastBytes); bytes < kHugePage) {
    start = {static_cast<std::byte *>(std::aligned_alloc(format::kBufferAlignment, bytes)), Free{bytes}};
  } else {
    // Not from the C library, which may keep a freed block of up to 32 MiB for each thread.
    start = {tryMapHugePages(roundUp(bytes, kHugePage)), Free{roundUp(bytes, kHugePage)}};
  }
  if (!start)
    failToAllocate(leastBytes);
}

void Block::grow(size_t bytes) {
  start.reset(); // First, so that the two blocks never exist at once.
  *this = Block(bytes);
}

void Block::touchPages() const {
  for (size_t offset = 0; offset < size(); offset += kPage)
    data()[offset] = {};
}

bool Block::isStale() const { return era != currentEra; }

Block takeBlock(size_t leastBytes) {
  Block block = BlockCache::instance().take(leastBytes);
  block.reserve(leastBytes);
  return block;
}

void recycleBlock(Block block) noexcept { BlockCache::instance().give(std::move(block)); }

void dropRecycledBlocks() { BlockCache::instance().clear(); }

} // namespace pliant::runtime
