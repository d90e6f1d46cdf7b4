#pragma once

#include "runtime/core/Signature.h"
#include "runtime/core/StateMemory.h"

namespace pliant::runtime {

/// The caches of a state that share a length, such as all the keys and values of a decoder.
///
/// Their positions lie in *pages*, each of which has a piece of every cache. A page holds format::kPagePositions if the
/// model takes a table of them. Otherwise there is only one, with an eighth to spare, which is replaced once it is
/// full.
///
/// This is a value: a copy shares the pages, and what a cache holds never changes.
class Cache {
public:
  /// One that is empty. `shapes` has the shape of each of the group's inputs, with any size along its axis.
  Cache(const Signature &ports, const Signature::CacheGroup &group, std::vector<std::vector<int64_t>> shapes);

  /// The positions that it has been given, including those that a window has dropped.
  int64_t length() const { return end; }
  uint64_t bytes() const { return pages.size() * layout->bytesFor(pagePositions); }
  /// Of the group's input at that place, with any size along its axis.
  std::span<const int64_t> shapeOf(size_t member) const { return layout->members[member].shape; }

  /// This with `count` more positions, from a dense array for each member. That writes to the spare room of the last
  /// page if no copy has that page, so only the latest result is valid. No room is made beyond `mostPositions`.
  Cache extended(std::span<const std::byte *const> arrays, int64_t count, int64_t mostPositions,
                 StateMemory &memory) const;
  /// False if a window has dropped positions that would be needed again. It keeps those of the latest `extended`.
  bool canTruncate(int64_t positions) const { return firstSeen(positions) >= start; }
  Cache truncated(int64_t positions, StateMemory &memory) const;

  /// What a run is given. It points into the cache.
  struct Arguments {
    std::vector<pliant_input> inputs;
    std::vector<int64_t> table, sizes;
  };
  Arguments arguments() const;

private:
  struct Member {
    const pliant_port *port;
    std::vector<int64_t> shape;
    size_t axis;
    int64_t runs, positionBytes; ///< The axis is in so many runs, in which a position takes so many bytes.

    int64_t bytesFor(int64_t positions) const;
  };

  struct Layout {
    const Signature::CacheGroup &group;
    const pliant_port &lengthPort;
    std::vector<Member> members;

    int64_t bytesFor(int64_t positions) const;
  };

  /// The first position that a run sees, if the length is `positions`.
  int64_t firstSeen(int64_t positions) const;
  /// Puts new memory in place of the last page, which is to hold `room` positions from `first` on.
  void renewLastPage(int64_t first, int64_t room, StateMemory &memory);
  void append(std::span<const std::byte *const> arrays, int64_t count);

  std::shared_ptr<const Layout> layout;
  std::vector<Shared> pages;
  int64_t pagePositions;
  int64_t start = 0, end = 0; ///< The first page begins with position `start`.
};

} // namespace pliant::runtime
