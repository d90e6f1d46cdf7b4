#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>

namespace pliant::runtime {

/// Whether PLIANT_GUARD_PAGES is set. Every block and output then ends at a page that cannot be touched, and is never
/// reused at another size.
extern const bool kGuardsPages;

/// Rounds up by at most an eighth, so that a size that creeps up, like a decoder's cache, seldom needs a new block.
size_t sizeClass(size_t bytes);

/// Aligned memory whose contents are arbitrary. A large block asks for huge pages.
class Block {
public:
  Block() = default;
  /// Throws a limit error if the system refuses.
  explicit Block(size_t leastBytes);

  std::byte *data() const { return start.get(); }
  size_t size() const { return start ? capacity : 0; }

  /// Makes the block at least this large, without keeping its contents.
  void reserve(size_t bytes) {
    if (!start || bytes > capacity || (kGuardsPages && bytes != capacity)) [[unlikely]]
      grow(bytes);
  }

  /// Makes the system back every page, which it otherwise does when one is first written.
  void touchPages() const;

private:
  struct Free {
    size_t guardedBytes; ///< The size of a block that lies between guard pages.
    void operator()(std::byte *memory) const;
  };

  void grow(size_t bytes);

  std::unique_ptr<std::byte, Free> start;
  size_t capacity = 0;
};

/// Like the constructor, but prefers a block that was given to `recycleBlock`. The C library returns large freed
/// blocks to the system, so without this every run would fault its outputs' pages in again.
Block takeBlock(size_t leastBytes);

/// Keeps the block for `takeBlock`, dropping the oldest ones beyond a bound for the whole process.
void recycleBlock(Block block) noexcept;
void dropRecycledBlocks();

} // namespace pliant::runtime
