// What the runtime needs of an accelerator. Failures are thrown as Errors.
//
// Its memory has addresses like the host's: they can be added to, but not read through.
#pragma once

#include "runtime/format/Container.h"

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <sys/types.h>

namespace pliant::runtime {

class Device;

/// A multiprocessor of a GPU holds up to 2048 threads, and a workgroup usually has 256.
inline constexpr int64_t kGroupsInMultiprocessor = 8;

/// The first index that a stream's kernels found out of range. They write it as five 64-bit words.
struct DeviceStatus {
  int64_t hasFault, kernel, site, index, extent;
};

/// A generated kernel takes its buffers, `scratch`, `status`, `number`, the phase and its sizes, in that order.
struct DeviceLaunch {
  const format::DeviceKernel &kernel;
  void *module; ///< From Device::load. Null for a library's routine.
  int64_t number;
  std::span<void *const> buffers;
  std::span<const int64_t> sizes;
  int64_t groups;
  void *scratch, *status;
};

/// Work in order, from one thread at a time. The host's memory is free to use again when a call returns.
class Stream {
public:
  Stream() = default;
  Stream(const Stream &) = delete;
  Stream &operator=(const Stream &) = delete;
  virtual ~Stream() = default;

  /// No copy is of 0 bytes.
  virtual void upload(void *target, const void *source, size_t bytes) = 0;
  virtual void download(void *target, const void *source, size_t bytes) = 0;
  virtual void copy(void *target, const void *source, size_t bytes) = 0;
  virtual void launch(const DeviceLaunch &launch) = 0;
  /// The scratch that a library's routine needs at these sizes, or nothing if it has no algorithm for them.
  virtual std::optional<size_t> scratchFor(format::Routine, std::span<const int64_t>) { return std::nullopt; }
  virtual void finish() = 0;
  /// The vendor's own, for an engine.
  virtual void *handle() const = 0;
};

/// Memory from a device's pool, to which it returns. No stream may be using it by then.
class DeviceBlock {
public:
  DeviceBlock() = default;
  DeviceBlock(Device &device, size_t leastBytes);

  std::byte *data() const { return start.get(); }
  size_t size() const { return start ? start.get_deleter().bytes : 0; }
  /// For memory that leaves Pliant's hands. Its owner may free it while streams that Pliant knows nothing of still read
  /// it.
  void lend() { start.get_deleter().wasLent = true; }

private:
  struct Return {
    Device *device;
    size_t bytes;
    uint32_t era;
    bool wasLent;
    void operator()(std::byte *memory) const;
  };

  std::unique_ptr<std::byte, Return> start;
};

/// One for the whole process, and for any thread.
class Device {
public:
  /// Opens it if need be. Throws an artifact error that names the missing library, driver or device.
  static Device &get(format::Device kind);
  /// Frees what the pools of the open devices keep. The blocks that are in use now will not return to them.
  static void dropPools();

  Device();
  Device(const Device &) = delete;
  Device &operator=(const Device &) = delete;
  virtual ~Device() = default;

  /// Lets the calling thread use it until the result is destroyed. Its streams need that.
  [[nodiscard]] virtual std::shared_ptr<void> enter() { return nullptr; }
  virtual std::string name() const = 0;
  /// About how many workgroups keep it busy. At least 1.
  virtual int64_t groupsAtOnce() const = 0;
  virtual std::unique_ptr<Stream> createStream() = 0;
  virtual std::shared_ptr<void> load(const format::DeviceModule &stored, std::span<const std::byte> binary,
                                     const char *text) = 0;
  /// Throws now if a routine's library is missing, and not in the middle of a run.
  virtual void prepare(format::Routine routine);

  /// False in the child of a fork, where no driver may be called, even to free something.
  bool isUsable() const;

protected:
  /// Null if the device is out of memory.
  virtual std::byte *allocate(size_t bytes) = 0;
  virtual void release(std::byte *memory) noexcept = 0;
  /// Waits for every stream of the process, whoever made it.
  virtual void finishAll() {}

private:
  friend DeviceBlock;

  void dropPool();
  /// Waits until nothing reads the lent blocks that have come back.
  void settle();

  const pid_t process;
  std::mutex mutex;
  std::multimap<size_t, std::byte *> pool;
  /// How many lent blocks have come back, and how many had before the last `finishAll` began.
  uint64_t returned = 0, settled = 0;
  size_t pooledBytes = 0;
  std::atomic<uint32_t> era = 0; ///< How often the pool has been dropped.
};

std::unique_ptr<Device> openOpenCl();
std::unique_ptr<Device> openCuda();

} // namespace pliant::runtime
