#include "runtime/device/Queue.h"

#include "runtime/core/Checked.h"
#include "runtime/format/KernelAbi.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

namespace pliant::runtime {
namespace {

constexpr size_t kChunkBytes = 4 << 20, kPieceBytes = 1 << 20;
/// Cautious figures for copies to or from the host, and within a device.
constexpr double kBusBytesPerSecond = 1e10, kMemoryBytesPerSecond = 1e11;

} // namespace

using Kind = Commands::Kind;

Queue::Queue(Device &device, bool sharesBlocks, size_t mostPinnedBytes)
    : device(device), mostChunks(std::max<size_t>(mostPinnedBytes / kChunkBytes, 1)),
      stream(device.createStream(sharesBlocks)), replays(device, *stream), pacer(device) {}

Queue::~Queue() {
  if (!isBusy || !device.isUsable())
    return;
  const auto current = device.enter();
  abandon();
}

/// Pinned memory that no copy is using.
std::byte *Queue::stage(size_t bytes) {
  if (staged % kChunkBytes + bytes > kChunkBytes)
    staged = roundUp(staged, kChunkBytes);
  if (staged == mostChunks * kChunkBytes)
    wait();
  if (staged == chunks.size() * kChunkBytes)
    chunks.push_back(device.pin(kChunkBytes));
  const size_t place = std::exchange(staged, staged + roundUp(bytes, format::kDeviceAlignment));
  return chunks[place / kChunkBytes].get() + place % kChunkBytes;
}

void Queue::upload(void *target, const void *source, size_t bytes) {
  for (size_t done = 0; done < bytes; done += kPieceBytes) {
    const size_t piece = std::min(bytes - done, kPieceBytes);
    const void *pinned = std::memcpy(stage(piece), static_cast<const std::byte *>(source) + done, piece);
    commands.addCopy(Kind::Upload, static_cast<std::byte *>(target) + done, pinned, piece);
    noteCopy(static_cast<double>(piece) / kBusBytesPerSecond, false,
             copyTimes ? &copyTimes->upload_nanoseconds : nullptr);
    // The device takes one piece while the next is staged.
    if (done + piece < bytes && !isProfiled)
      submit();
  }
  if (copyTimes)
    copyTimes->upload_bytes += bytes;
}

void Queue::download(void *target, const void *source, size_t bytes, bool isForeign) {
  for (size_t done = 0; done < bytes; done += kChunkBytes) {
    const size_t piece = std::min(bytes - done, kChunkBytes);
    std::byte *pinned = stage(piece);
    commands.addCopy(Kind::Download, pinned, static_cast<const std::byte *>(source) + done, piece);
    deliveries.push_back({static_cast<std::byte *>(target) + done, pinned, piece});
    noteCopy(static_cast<double>(piece) / kBusBytesPerSecond, isForeign,
             copyTimes ? &copyTimes->download_nanoseconds : nullptr);
  }
  if (copyTimes)
    copyTimes->download_bytes += bytes;
}

void Queue::copy(void *target, const void *source, size_t bytes, bool isForeign) {
  if (bytes == 0)
    return;
  commands.addCopy(Kind::Copy, target, source, bytes);
  noteCopy(static_cast<double>(bytes) / kMemoryBytesPerSecond, isForeign);
}

void Queue::copyRows(const RowCopy &copy) {
  if (copy.rows <= 1 || copy.rowBytes == 0)
    return this->copy(copy.target, copy.source, copy.rows * copy.rowBytes);
  commands.addCopy(copy);
  noteCopy(static_cast<double>(copy.rows * copy.rowBytes) / kMemoryBytesPerSecond, false);
}

void Queue::noteCopy(double seconds, bool isForeign, uint64_t *nanoseconds) {
  if (isForeign)
    commands.isolateLast();
  if (nanoseconds)
    timeLast({.nanoseconds = nanoseconds});
  sliceSeconds += std::max(seconds, kCommandSeconds);
  if (sliceSeconds > kSliceSeconds)
    endSlice();
}

void Queue::launch(const DeviceLaunch &whole, uint64_t *nanoseconds, const std::function<void()> &poll) {
  std::vector<int64_t> sizes;
  for (int64_t first = 0; first < whole.groups;) {
    Pacer::Part next = pacer.cut(whole, whole.groups - first);
    if (sliceSeconds != 0 && sliceSeconds + next.seconds > kSliceSeconds) {
      endSlice();
      poll();
      next = pacer.cut(whole, whole.groups - first);
    }
    DeviceLaunch part = whole;
    part.groups = next.groups;
    if (first != 0) {
      sizes.assign(whole.sizes.begin(), whole.sizes.end());
      sizes.end()[-2] = first;
      part.sizes = sizes;
    }
    first += part.groups;
    commands.addLaunch(part);
    if (next.wantsTiming || nanoseconds)
      timeLast({.nanoseconds = nanoseconds, .kernel = whole.number, .work = next.work});
    sliceSeconds += std::max(next.seconds, kCommandSeconds);
  }
}

void Queue::timeLast(Timing timing) {
  if (freeTimers.empty())
    freeTimers.push_back(timings.size());
  timing.timer = freeTimers.back();
  timings.push_back(timing);
  freeTimers.pop_back();
  commands.timeLast(timing.timer);
  isProfiled |= timing.nanoseconds != nullptr;
}

void Queue::readTimers(size_t count) {
  for (const Timing &timing : std::span(timings).first(count)) {
    const double seconds = stream->secondsOn(timing.timer);
    if (timing.nanoseconds)
      *timing.nanoseconds += std::llround(seconds * 1e9);
    if (timing.work != 0)
      pacer.learn(timing.kernel, timing.work, seconds);
    freeTimers.push_back(timing.timer);
  }
  timings.erase(timings.begin(), timings.begin() + static_cast<ptrdiff_t>(count));
  earlierTimings = timings.size();
}

void Queue::submit() {
  if (commands.all().size() == 0)
    return;
  isBusy = true;
  if (std::exchange(isProfiled, false))
    replays.submitForProfile(commands);
  else
    replays.submit(commands);
  commands.clear();
  stream->flush();
}

Stream &Queue::expose() {
  submit();
  isBusy = true;
  return *stream;
}

/// The device works on this slice while the host lists the next, unless this one alone is all that a stream may hold.
void Queue::endSlice() {
  submit();
  if (std::exchange(sliceSeconds, 0) > 2 * kSliceSeconds) {
    stream->finish();
    readTimers(timings.size());
  } else {
    stream->catchUp();
    readTimers(earlierTimings);
  }
}

void Queue::wait() {
  submit();
  if (!isBusy)
    return;
  stream->finish();
  for (const auto &[target, pinned, bytes] : deliveries)
    std::memcpy(target, pinned, bytes);
  readTimers(timings.size());
  restart();
}

void Queue::restart() {
  deliveries.clear();
  staged = 0;
  sliceSeconds = 0;
  isBusy = false;
}

bool Queue::abandon() noexcept {
  commands.clear();
  timings.clear();
  freeTimers.clear();
  earlierTimings = 0;
  isProfiled = false;
  restart();
  try {
    stream->finish();
    return true;
  } catch (const std::exception &) {
    return false;
  }
}

void Queue::releaseMemory() {
  replays.clear();
  chunks.clear();
}

} // namespace pliant::runtime
