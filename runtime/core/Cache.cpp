#include "runtime/core/Cache.h"

#include "runtime/core/Checked.h"
#include "runtime/format/KernelAbi.h"

#include <algorithm>

namespace pliant::runtime {

using format::kPagePositions;

/// For the only page of a cache without a table.
static int64_t roomFor(int64_t positions) { return add(positions, positions / 8 + 1); }

static size_t pagesFor(int64_t positions) { return (positions + kPagePositions - 1) / kPagePositions; }

/// Whether the rows of `next` are simply more rows of `last`.
static bool continues(const RowCopy &next, const RowCopy &last) {
  return next.rowBytes == last.rowBytes && next.targetPitch == last.targetPitch &&
         next.sourcePitch == last.sourcePitch &&
         next.target == static_cast<std::byte *>(last.target) + last.rows * last.targetPitch &&
         next.source == static_cast<const std::byte *>(last.source) + last.rows * last.sourcePitch;
}

int64_t Cache::Member::bytesFor(int64_t positions, int64_t alignment) const {
  return roundUp(multiply(multiply(runs, positionBytes), positions), alignment);
}

int64_t Cache::Layout::bytesOfArrays(int64_t room, int64_t alignment) const {
  int64_t bytes = 0;
  for (const Member &member : members)
    bytes = add(bytes, member.bytesFor(room, alignment));
  return bytes;
}

std::vector<std::byte *> Cache::Layout::arraysFrom(std::byte *next, int64_t room, int64_t alignment) const {
  std::vector<std::byte *> arrays;
  arrays.reserve(members.size());
  for (const Member &member : members)
    arrays.push_back(std::exchange(next, next + member.bytesFor(room, alignment)));
  return arrays;
}

int64_t Cache::Layout::bytesFor(int64_t positions) const {
  const int64_t bytes = bytesOfArrays(positions, format::kBufferAlignment);
  // One head reads the same place of every page. An odd distance spreads those over the sets of the CPU's caches.
  constexpr int64_t kWay = 4096, kLarge = 16 * kWay;
  return group.isPaged() && group.device == format::Device::Cpu && bytes >= kLarge ? bytes | kWay : bytes;
}

std::vector<std::byte *> Cache::Layout::arraysIn(const Shared &page, int64_t room) const {
  return arraysFrom(page.get(), room, format::kBufferAlignment);
}

void Cache::Layout::copy(const Place &to, const Place &from, int64_t count, Copies &copies) const {
  // Earlier copies are of other allocations, which one call may not span even if they happen to be neighbours.
  const size_t earlier = copies.size();
  for (size_t i = 0; i < members.size(); ++i) {
    const auto bytesOf = [&](int64_t positions) { return static_cast<size_t>(positions * members[i].positionBytes); };
    const RowCopy rows{.target = to.arrays[i] + bytesOf(to.position),
                       .source = from.arrays[i] + bytesOf(from.position),
                       .targetPitch = bytesOf(to.room),
                       .sourcePitch = bytesOf(from.room),
                       .rowBytes = bytesOf(count),
                       .rows = static_cast<size_t>(members[i].runs)};
    if (copies.size() > earlier && continues(rows, copies.back().second))
      copies.back().second.rows += rows.rows;
    else if (rows.rows != 0 && rows.rowBytes != 0)
      copies.emplace_back(group.device, rows);
  }
}

Cache::Cache(const Signature &ports, const Signature::CacheGroup &group, std::vector<std::vector<int64_t>> shapes)
    : pagePositions(group.isPaged() ? kPagePositions : 0) {
  Layout made{group, ports.inputs[group.lengthInput]};
  for (size_t i = 0; i < shapes.size(); ++i) {
    const Signature::StatePair &pair = group.pairs[i];
    const pliant_port &port = ports.inputs[pair.input];
    Member &member = made.members.emplace_back(Member{&port, std::move(shapes[i]), static_cast<size_t>(pair.axis), 1,
                                                      static_cast<int64_t>(port.storedSize())});
    for (size_t axis = 0; axis < member.shape.size(); ++axis)
      if (int64_t &factor = axis < member.axis ? member.runs : member.positionBytes; axis != member.axis)
        factor = multiply(factor, member.shape[axis]);
  }
  layout = std::make_shared<const Layout>(std::move(made));
}

int64_t Cache::firstSeen(int64_t positions) const {
  return layout->group.window < 0 ? 0 : std::max<int64_t>(positions - layout->group.window, 0);
}

Cache::Staging Cache::staging(int64_t count) const {
  constexpr int64_t kAlignment = format::kLeastDeviceAlignment;
  Staging made{count, DeviceBlock(Device::get(layout->group.device), layout->bytesOfArrays(count, kAlignment))};
  made.arrays = layout->arraysFrom(made.block.data(), count, kAlignment);
  return made;
}

void Cache::growPages(int64_t limit, size_t kept, StateMemory &memory, Copies &copies) {
  const size_t count = pagesFor(limit - start);
  if (count == kept)
    return;
  const auto take = [&] {
    return memory.pages(layout->group.device, layout->bytesFor(kPagePositions), count - kept,
                        kept == 0 ? nullptr : pages.front().get());
  };
  std::vector<Shared> fresh = take();
  if (fresh.empty()) {
    kept = 0;
    fresh = take();
  }
  for (size_t page = kept; page < pages.size(); ++page)
    layout->copy({layout->arraysIn(fresh[page - kept], kPagePositions), kPagePositions, 0},
                 {layout->arraysIn(pages[page], kPagePositions), kPagePositions, 0},
                 std::min(end - start - static_cast<int64_t>(page) * kPagePositions, kPagePositions), copies);
  pages.resize(kept);
  std::ranges::move(fresh, std::back_inserter(pages));
}

void Cache::renewBlock(int64_t first, int64_t room, StateMemory &memory, Copies &copies) {
  Shared fresh = memory.block(format::Device::Cpu, layout->bytesFor(room));
  if (end > first)
    layout->copy({layout->arraysIn(fresh, room), room, 0},
                 {layout->arraysIn(pages.front(), pagePositions), pagePositions, first - start}, end - first, copies);
  pages = {std::move(fresh)};
  pagePositions = room;
  start = first;
}

void Cache::append(std::span<std::byte *const> arrays, int64_t count, Copies &copies) {
  for (int64_t done = std::max<int64_t>(start - end, 0); done < count;) {
    const int64_t place = (end + done - start) % pagePositions, piece = std::min(count - done, pagePositions - place);
    const Shared &page = pages[(end + done - start) / pagePositions];
    layout->copy({layout->arraysIn(page, pagePositions), pagePositions, place}, {arrays, count, done}, piece, copies);
    done += piece;
  }
  end += count;
}

Cache Cache::extended(std::span<std::byte *const> arrays, int64_t count, int64_t mostPositions, StateMemory &memory,
                      Copies &copies) const {
  const bool mayWrite = !pages.empty() && isAlone(pages.back());
  Cache next = *this;
  if (count == 0)
    return next;
  if (layout->group.isPaged()) {
    const int64_t dropped = (firstSeen(end) - start) / kPagePositions;
    next.pages.erase(next.pages.begin(), next.pages.begin() + dropped);
    next.start += dropped * kPagePositions;
    next.growPages(end + count, next.pages.size() - (end % kPagePositions != 0 && !mayWrite ? 1 : 0), memory, copies);
  } else if (const int64_t first = firstSeen(end + count), needed = end + count - first;
             first != start || needed > pagePositions || !mayWrite) {
    next.renewBlock(first, std::max(needed, std::min(roomFor(needed), mostPositions)), memory, copies);
  }
  next.append(arrays, count, copies);
  return next;
}

Cache Cache::truncated(int64_t positions, StateMemory &memory, Copies &copies) const {
  Cache next = *this;
  next.end = positions;
  if (layout->group.isPaged())
    next.pages.resize(pagesFor(positions - start));
  else if (pagePositions > 2 * roomFor(positions - start))
    next.renewBlock(start, roomFor(positions - start), memory, copies);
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
    offset += member.bytesFor(pagePositions, format::kBufferAlignment);
  }
  return made;
}

} // namespace pliant::runtime
