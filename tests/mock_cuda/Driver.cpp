// Contexts, memory and streams.
#include "tests/mock_cuda/Mock.h"

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <unistd.h>
#include <utility>
#include <vector>

namespace mock {
namespace {

/// No process has memory with this bit in its address.
constexpr uintptr_t kDeviceBit = uintptr_t{1} << 60;
constexpr size_t kLargestAllocation = size_t{1} << 32;

struct Stream {
  void drain() {
    const std::scoped_lock lock(mutex);
    for (const auto &each : std::exchange(work, {}))
      each();
  }

  std::mutex mutex;
  std::vector<std::function<void()>> work;
};

std::mutex &streamsMutex = *new std::mutex;
std::set<Stream *> &streams = *new std::set<Stream *>;
std::atomic<pid_t> starter = 0; ///< The process that called cuInit first.

struct Allocations {
  char *add(size_t bytes) {
    // A float of these bytes is a NaN.
    auto *memory = static_cast<char *>(std::memset(std::aligned_alloc(256, (bytes + 255) / 256 * 256), 0xff, bytes));
    const std::scoped_lock lock(mutex);
    sizes[memory] = bytes;
    return memory;
  }

  void remove(char *memory) {
    const std::scoped_lock lock(mutex);
    require(sizes.erase(memory) == 1, "only an allocation can be freed");
    std::free(memory);
  }

  bool holds(char *start, size_t bytes) {
    const std::scoped_lock lock(mutex);
    const auto after = sizes.upper_bound(start);
    return after != sizes.begin() && start + bytes <= std::prev(after)->first + std::prev(after)->second;
  }

  std::mutex mutex;
  std::map<char *, size_t> sizes;
};

Allocations &device = *new Allocations, &pinned = *new Allocations;
thread_local int contexts = 0;

char *flip(const void *address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a device address is one that the host cannot follow.
  return reinterpret_cast<char *>(reinterpret_cast<uintptr_t>(address) ^ kDeviceBit);
}

char *staged(const void *address, size_t bytes) {
  char *memory = static_cast<char *>(const_cast<void *>(address));
  require(pinned.holds(memory, bytes), "an asynchronous copy needs pinned memory");
  return memory;
}

void requireContext() { require(contexts > 0, "a context must be current"); }

} // namespace

void require(bool holds, const char *rule) {
  if (holds)
    return;
  std::fprintf(stderr, "mock CUDA: %s\n", rule);
  std::abort();
}

char *reach(const void *address, size_t bytes) {
  require(!address || device.holds(flip(address), bytes), "the device can use only its own memory");
  return address ? flip(address) : nullptr;
}

void enqueue(void *stream, std::function<void()> work) {
  requireContext();
  const std::scoped_lock lock(static_cast<Stream *>(stream)->mutex);
  static_cast<Stream *>(stream)->work.push_back(std::move(work));
}

long long setting(const char *name, long long otherwise) {
  const char *text = std::getenv((std::string("MOCK_CUDA_") + name).c_str());
  return text ? std::stoll(text) : otherwise;
}

} // namespace mock

using namespace mock;

// NOLINTBEGIN(readability-identifier-naming): these are NVIDIA's names.
extern "C" {

/// For tests: how much of the device's memory is allocated.
size_t mockAllocatedBytes() {
  const std::scoped_lock lock(device.mutex);
  size_t total = 0;
  for (const auto &[start, bytes] : device.sizes)
    total += bytes;
  return total;
}

int cuInit(unsigned) {
  if (pid_t first = 0; !starter.compare_exchange_strong(first, getpid()) && first != getpid())
    return 3;
  return setting("HAS_NO_DEVICE", 0) != 0 ? 100 : 0;
}

int cuDriverGetVersion(int *version) {
  *version = static_cast<int>(setting("DRIVER", 13000));
  return 0;
}

int cuGetErrorString(int status, const char **text) {
  *text = status == 100 ? "no CUDA-capable device is detected" : status == 2 ? "out of memory" : "error";
  return 0;
}

int cuDeviceGet(int *number, int ordinal) { return *number = ordinal; }
int cuDeviceGetName(char *name, int room, int) { return std::snprintf(name, room, "Mock") < 0; }
int cuDeviceGetAttribute(int *value, int which, int) {
  *value = which == 75 ? 9 : 0; // Its architecture is sm_90.
  return 0;
}

int cuDevicePrimaryCtxRetain(void **context, int) {
  *context = &device;
  return 0;
}

int cuCtxPushCurrent_v2(void *) { return ++contexts == 0; }

int cuCtxPopCurrent_v2(void **) {
  requireContext();
  return --contexts < 0;
}

int cuMemAlloc_v2(void **address, size_t bytes) {
  requireContext();
  require(bytes > 0, "an allocation cannot be empty");
  *address = bytes > kLargestAllocation ? nullptr : flip(device.add(bytes));
  return *address ? 0 : 2;
}

int cuMemFree_v2(void *address) {
  requireContext();
  device.remove(flip(address));
  return 0;
}

int cuMemAllocHost_v2(void **address, size_t bytes) {
  requireContext();
  *address = pinned.add(bytes);
  return 0;
}

int cuMemFreeHost(void *address) {
  pinned.remove(static_cast<char *>(address));
  return 0;
}

int cuMemcpyHtoDAsync_v2(void *target, const void *source, size_t bytes, void *stream) {
  enqueue(stream, [=] { std::memcpy(reach(target, bytes), staged(source, bytes), bytes); });
  return 0;
}

int cuMemcpyDtoHAsync_v2(void *target, const void *source, size_t bytes, void *stream) {
  enqueue(stream, [=] { std::memcpy(staged(target, bytes), reach(source, bytes), bytes); });
  return 0;
}

int cuMemcpyDtoDAsync_v2(void *target, const void *source, size_t bytes, void *stream) {
  enqueue(stream, [=] { std::memcpy(reach(target, bytes), reach(source, bytes), bytes); });
  return 0;
}

int cuStreamCreate(void **stream, unsigned) {
  requireContext();
  const std::scoped_lock lock(streamsMutex);
  *stream = *streams.insert(new Stream).first;
  return 0;
}

int cuStreamSynchronize(void *stream) {
  requireContext();
  static_cast<Stream *>(stream)->drain();
  return 0;
}

int cuCtxSynchronize() {
  requireContext();
  const std::scoped_lock lock(streamsMutex);
  for (Stream *stream : streams)
    stream->drain();
  return 0;
}

int cuStreamDestroy_v2(void *stream) {
  const std::scoped_lock lock(streamsMutex);
  require(static_cast<Stream *>(stream)->work.empty(), "work was left in a stream");
  streams.erase(static_cast<Stream *>(stream));
  delete static_cast<Stream *>(stream);
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
