#include "runtime/core/Cache.h"

#include "runtime/core/Host.h"
#include "runtime/format/KernelAbi.h"

#include <algorithm>

namespace pliant::runtime {

using format::kPagePositions;

/// For the only page of a cache without a table.
static int64_t roomFor(int64_t positions) { return add(positions, positions / 8 + 1); }

int64_t Cache::Member::bytesFor(int64_t positions) const {
  constexpr int64_t kLine = format::kBufferAlignment;
  return add(multiply(multiply(runs, positionBytes), positions), kLine - 1) / kLine * kLine;
}

int64_t Cache::Layout::bytesFor(int64_t positions) const {
  int64_t bytes = 0;
  for (const Member &member : members)
    bytes = add(bytes, member.bytesFor(positions));
  // One head reads the same place of every page. An odd distance spreads those over the sets of the CPU's caches.
  constexpr int64_t kWay = 4096, kLarge = 16 * kWay;
  return group.isPaged() && bytes >= kLarge ? bytes | kWay : bytes;
}

Cache::Cache(const Signature &ports, const Signature::CacheGroup &group, std::vector<std::vector<int64_t>> shapes)
    : pagePositions(group.isPaged() ? kPagePositions : 0) {
  Layout made{group, ports.inputs[group.lengthInput]};
  for (size_t i = 0; i < shapes.size(); ++i) {
    const Signature::StatePair &pair = group.pairs[i];
    const pliant_port &port = ports.inputs[pair.input];
    Member &member = made.members.emplace_back(
        Member{&port, std::move(shapes[i]), static_cast<size_t>(pair.axis), 1, static_cast<int64_t>(port.elementSize)});
    for (size_t axis = 0; axis < member.shape.size(); ++axis)
      if (int64_t &factor = axis < member.axis ? member.runs : member.positionBytes; axis != member.axis)
        factor = multiply(factor, member.shape[axis]);
  }
  layout = std::make_shared<const Layout>(std::move(made));
}

int64_t Cache::firstSeen(int64_t positions) const {
  return layout->group.window < 0 ? 0 : std::max<int64_t>(positions - layout->group.window, 0);
}

void Cache::renewLastPage(int64_t first, int64_t room, StateMemory &memory) {
  const int64_t bytes = layout->bytesFor(room), count = std::max<int64_t>(end - first, 0);
  Shared fresh = layout->group.isPaged() ? memory.page(bytes) : memory.block(bytes);
  if (count > 0) {
    const int64_t skipped = first - start - (std::ssize(pages) - 1) * pagePositions;
    const std::byte *source = pages.back().get();
    std::byte *target = fresh.get();
    for (const Member &member : layout->members) {
      for (int64_t run = 0; run < member.runs; ++run)
        std::copy_n(source + (run * pagePositions + skipped) * member.positionBytes, count * member.positionBytes,
                    target + run * room * member.positionBytes);
      source += member.bytesFor(pagePositions);
      target += member.bytesFor(room);
    }
  }
  pages.resize(std::max<size_t>(pages.size(), 1));
  pages.back() = std::move(fresh);
  pagePositions = room;
  start = first - (std::ssize(pages) - 1) * room;
}

void Cache::append(std::span<const std::byte *const> arrays, int64_t count) {
  for (int64_t done = std::max<int64_t>(start - end, 0); done < count;) {
    const int64_t place = (end + done - start) % pagePositions, piece = std::min(count - done, pagePositions - place);
    std::byte *target = pages[(end + done - start) / pagePositions].get();
    for (size_t i = 0; i < arrays.size(); ++i) {
      const Member &member = layout->members[i];
      for (int64_t run = 0; run < member.runs; ++run)
        std::copy_n(arrays[i] + (run * count + done) * member.positionBytes, piece * member.positionBytes,
                    target + (run * pagePositions + place) * member.positionBytes);
      target += member.bytesFor(pagePositions);
    }
    done += piece;
  }
  end += count;
}

Cache Cache::extended(std::span<const std::byte *const> arrays, int64_t count, int64_t mostPositions,
                      StateMemory &memory) const {
  const bool mayWrite = !pages.empty() && isAlone(pages.back());
  Cache next = *this;
  if (count == 0)
    return next;
  if (layout->group.isPaged()) {
    const int64_t dropped = (firstSeen(end) - start) / kPagePositions;
    next.pages.erase(next.pages.begin(), next.pages.begin() + dropped);
    next.start += dropped * kPagePositions;
    if (end % kPagePositions != 0 && !mayWrite)
      next.renewLastPage(end - end % kPagePositions, kPagePositions, memory);
    const int64_t pageBytes = layout->bytesFor(kPagePositions);
    while (next.start + std::ssize(next.pages) * kPagePositions < end + count)
      next.pages.push_back(memory.page(pageBytes));
  } else if (const int64_t first = firstSeen(end + count), needed = end + count - first;
             first != start || needed > pagePositions || !mayWrite) {
    next.renewLastPage(first, std::max(needed, std::min(roomFor(needed), mostPositions)), memory);
  }
  next.append(arrays, count);
  return next;
}

Cache Cache::truncated(int64_t positions, StateMemory &memory) const {
  Cache next = *this;
  next.end = positions;
  if (layout->group.isPaged())
    next.pages.resize((positions - start + kPagePositions - 1) / kPagePositions);
  else if (pagePositions > 2 * roomFor(positions - start))
    next.renewLastPage(start, roomFor(positions - start), memory);
  return next;
}

Cache::Arguments Cache::arguments() const {
  Arguments made;
  const int64_t first = firstSeen(end);
  const std::span seen = std::span(pages).subspan(pages.empty() ? 0 : (first - start) / pagePositions);
  const int64_t room = start + std::ssize(pages) * pagePositions - first;
  if (layout->group.isPaged()) {
    made.table.reserve(1 + seen.size());
    made.table.push_back(first);
    for (const Shared &page : seen)
      made.table.push_back(std::bit_cast<intptr_t>(page.get()) - std::bit_cast<intptr_t>(seen.front().get()));
  }

  made.sizes = {end - first, 0};
  for (const Member &member : layout->members) {
    made.sizes.insert(made.sizes.end(), member.shape.begin(), member.shape.end());
    made.sizes[made.sizes.size() - member.shape.size() + member.axis] = room;
  }
  made.inputs.reserve(1 + layout->members.size());
  const int64_t *shape = made.sizes.data();
  const auto supply = [&](const pliant_port &port, size_t rank, const void *data) {
    made.inputs.push_back({port.name, port.type, rank, std::exchange(shape, shape + rank), data});
  };
  int64_t offset = 0;
  supply(layout->lengthPort, 2, nullptr);
  for (const Member &member : layout->members) {
    supply(*member.port, member.shape.size(), seen.empty() ? nullptr : seen.front().get() + offset);
    offset += member.bytesFor(pagePositions);
  }
  return made;
}

} // namespace pliant::runtime
