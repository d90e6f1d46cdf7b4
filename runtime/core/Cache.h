#pragma once

#include "runtime/core/Signature.h"
#include "runtime/core/StateMemory.h"

namespace pliant::runtime {

/// The copies that fill a new Cache, in order, each within the memory of one device. They are only listed at first, so
/// that none is under way when a change is given up and its pages are freed.
using Copies = std::vector<std::pair<format::Device, RowCopy>>;

/// The caches of a state that share a length and a device, such as all the keys and values of a decoder.
///
/// Their positions lie in *pages*, each of which has a piece of every cache. A page holds format::kPagePositions if the
/// model takes a table of them. Otherwise there is only one, on the host and with an eighth to spare, which is replaced
/// once it is full.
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

  /// Room on an accelerator for a dense array of `count` positions for each member. The arrays follow each other, so
  /// that one copy can take them all to a page.
  struct Staging {
    int64_t count;
    DeviceBlock block;
    std::vector<std::byte *> arrays;
  };
  Staging staging(int64_t count) const;

  /// This with `count` more positions, from a dense array for each member, once the `copies` are made. Those read this
  /// cache and the arrays, which on an accelerator are a Staging's. They write to the spare room of the last page if no
  /// copy has that page, so only the latest result is valid. No room is made beyond `mostPositions`.
  Cache extended(std::span<std::byte *const> arrays, int64_t count, int64_t mostPositions, StateMemory &memory,
                 Copies &copies) const;
  /// False if a window has dropped positions that would be needed again. It keeps those of the latest `extended`.
  bool canTruncate(int64_t positions) const { return firstSeen(positions) >= start; }
  Cache truncated(int64_t positions, StateMemory &memory, Copies &copies) const;

  /// What a run is given, with the input for the length first. It points into the cache.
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

    int64_t bytesFor(int64_t positions, int64_t alignment) const;
  };

  /// A position in an array for each member, all of which have room for so many.
  struct Place {
    std::span<std::byte *const> arrays;
    int64_t room, position;
  };

  struct Layout {
    const Signature::CacheGroup &group;
    const pliant_port &lengthPort;
    std::vector<Member> members;

    /// These two lay out an array for each member, one after another.
    int64_t bytesOfArrays(int64_t room, int64_t alignment) const;
    std::vector<std::byte *> arraysFrom(std::byte *next, int64_t room, int64_t alignment) const;
    /// These two are for a page.
    int64_t bytesFor(int64_t positions) const;
    std::vector<std::byte *> arraysIn(const Shared &page, int64_t room) const;
    void copy(const Place &to, const Place &from, int64_t count, Copies &copies) const;
  };

  /// The first position that a run sees, if the length is `positions`.
  int64_t firstSeen(int64_t positions) const;
  /// Gives it pages for the positions up to `limit`, and new ones in place of all but the first `kept`.
  void growPages(int64_t limit, size_t kept, StateMemory &memory, Copies &copies);
  /// Puts new memory in place of the only page, which is to hold `room` positions from `first` on.
  void renewBlock(int64_t first, int64_t room, StateMemory &memory, Copies &copies);
  void append(std::span<std::byte *const> arrays, int64_t count, Copies &copies);

  std::shared_ptr<const Layout> layout;
  std::vector<Shared> pages;
  int64_t pagePositions;
  int64_t start = 0, end = 0; ///< The first page begins with position `start`.
};

} // namespace pliant::runtime
