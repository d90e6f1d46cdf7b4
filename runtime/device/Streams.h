#pragma once

#include "runtime/device/Pacer.h"
#include "runtime/device/Residents.h"

#include <array>

namespace pliant::runtime {

/// One caller's stream on each device, made when first needed. Work is only queued, until something is downloaded.
class Streams {
public:
  explicit Streams(const Residents &residents) : residents(residents) {}
  Streams(const Streams &) = delete;
  Streams &operator=(const Streams &) = delete;
  ~Streams() { releaseMemory(); }

  Stream &on(format::Device device) { return *lane(device).stream; }
  /// Either side may be the CPU. A download throws for any fault before it, since its data might decide sizes.
  void copy(void *target, format::Device to, const void *source, format::Device from, size_t bytes);
  /// `poll` gets a chance to throw after every few milliseconds of the device's work.
  void launch(int64_t kernel, void *const *buffers, std::span<const int64_t> sizes, int64_t groups, size_t scratchBytes,
              const std::function<void()> &poll);
  /// Makes a block at least this large, and keeps its first bytes.
  void reserve(DeviceBlock &block, format::Device device, size_t bytes, size_t kept = 0);
  /// An engine's scratch. The next call's block of the same `number` takes its place, since a stream keeps their order.
  void *borrow(format::Device device, size_t number, size_t bytes);

  /// Waits for all work, and throws for a fault. A run must end with this or, if anything threw, with `abandon`.
  void end();
  void abandon() noexcept;
  /// Between runs. The streams themselves stay, as an engine keeps a context for each one that it has met.
  void releaseMemory();

private:
  struct Lane {
    DeviceBlock scratch, status;
    std::vector<DeviceBlock> borrowed;
    std::unique_ptr<Stream> stream;
    Device *device = nullptr;      ///< Set while a run uses it.
    std::shared_ptr<void> entered; ///< From Device::enter, for as long.
    Pacer pacer;
    bool mayHaveFault = false, isStatusClear = false;
  };

  Lane &lane(format::Device device);
  void checkFaults(Lane &lane);

  const Residents &residents;
  std::array<Lane, 3> lanes;
};

[[noreturn]] void failOutOfRange(int64_t index, int64_t extent, const char *node);

} // namespace pliant::runtime
