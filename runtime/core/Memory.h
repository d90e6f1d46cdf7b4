#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>

namespace pliant::runtime {

/// Whether PLIANT_GUARD_PAGES is set. Every block and output then ends at a page that cannot be touched, and is never
/// reused at another size.
extern const bool kGuardsPages;

/// Rounds up by at most an eighth, so that a size that creeps up, like a decoder's cache, seldom needs a new block.
size_t sizeClass(size_t bytes);

/// Writable memory straight from the system, for munmap to free, which asks for huge pages wherever a whole one fits.
/// Throws a limit error if the system refuses.
std::byte *mapHugePages(size_t bytes);

/// Aligned memory whose contents are arbitrary. A large block asks for huge pages, and goes back to the system when it
/// is freed.
class Block {
public:
  Block() = default;
  /// Throws a limit error if the system refuses.
  explicit Block(size_t leastBytes);

  std::byte *data() const { return start.get(); }
  size_t size() const { return start ? start.get_deleter().bytes : 0; }

  /// Makes the block at least this large, without keeping its contents.
  void reserve(size_t bytes) {
    if (!start || bytes > size() || (kGuardsPages && bytes != size())) [[unlikely]]
      grow(bytes);
  }

  /// Makes the system back every page, which it otherwise does when one is first written.
  void touchPages() const;
  /// Whether dropRecycledBlocks has been called since it was made.
  bool isStale() const;

private:
  struct Free {
    size_t bytes;
    void operator()(std::byte *memory) const;
  };

  void grow(size_t bytes);

  std::unique_ptr<std::byte, Free> start;
  uint32_t era = 0;
};

/// Like the constructor, but prefers a block that was given to `recycleBlock`. Without this, every run would
/// fault its large outputs' pages in again.
Block takeBlock(size_t leastBytes);

/// Keeps the block for `takeBlock`, dropping the oldest ones beyond a bound for the whole process.
void recycleBlock(Block block) noexcept;
/// Also keeps the blocks that exist now from being recycled, as a large output may be freed long after its run.
void dropRecycledBlocks();

} // namespace pliant::runtime
