#pragma once

#include "runtime/core/Checked.h"
#include "runtime/core/Deadline.h"
#include "runtime/core/Memory.h"
#include "runtime/core/ResidentPorts.h"
#include "runtime/core/Signature.h"
#include "runtime/core/StateMemory.h"
#include "runtime/core/ThreadPool.h"
#include "runtime/device/Streams.h"
#include "runtime/format/KernelAbi.h"

#include <chrono>
#include <functional>

namespace pliant::runtime {

/// What counts against the limits on time and memory. The runs of one step share it.
struct Spending {
  explicit Spending(const pliant_run_options &options)
      : start(options.timeout > 0 ? std::chrono::steady_clock::now() : std::chrono::steady_clock::time_point()) {}

  const std::chrono::steady_clock::time_point start;
  uint64_t bytes = 0;
};

/// Gives the caller's own memory on the host for an output, which must lie apart from the inputs, or null if the tensor
/// is to have its own. It may throw. A state's gives the memory of each resident output, in that port's home.
using OutputPlacer = std::function<void *(size_t output, std::span<const int64_t> shape, size_t bytes)>;

/// Gives a host program, in any of its forms, memory, threads and devices within the run's limits. It keeps its memory
/// between runs, so a warm one allocates only outputs. pliant_host.h says what the functions do; here a failure is
/// thrown.
class Host {
public:
  /// What the `states` hold counts towards their limit, which is also that of a run.
  Host(const Signature &signature, std::span<const format::Device> arenaDevices, const Residents &residents,
       ThreadPool &pool, const StateMemory &states);

  /// Gets this much memory for intermediates from the system now, and not during a run.
  void reserve(size_t bytes);
  /// What the latest run asked for, and the most that any has since the memory was released.
  uint64_t latestBytes() const { return std::min(chargedInAll, mostCharged); }
  uint64_t mostBytes() const { return mostCharged; }
  /// Between runs.
  void releaseMemory();

  /// `results` starts as nulls. If the run fails, the caller destroys the tensors that it holds by then.
  void begin(std::span<pliant_tensor *> results, const OutputPlacer *placer, bool isForState,
             const pliant_run_options &settings, Spending &spending);
  void end();
  /// Takes the place of `end` in a run that has failed.
  void abandon() noexcept { streams.abandon(); }
  /// The address at which the program is to have an input that the caller keeps on the GPU.
  void *takeFromCuda(const pliant_port &port, const pliant_input &input);
  /// The same for a resident input that lies on the device `from`, and for a table of an accelerator's pages. The
  /// copies go through the streams of the `carrier`, which is the host that will launch the kernels.
  void *bringInput(Host &carrier, const pliant_port &port, const pliant_input &input, format::Device from);
  void *bringTable(Host &carrier, const Signature::CacheGroup &group, std::span<const int64_t> entries) {
    return residentPorts.table(carrier.streams, group, entries);
  }
  Streams &deviceStreams() { return streams; }

  std::byte *arena(int64_t number, int64_t bytes);
  /// For the rows of a joint launch.
  std::byte *jointArena(format::Device device, int64_t bytes) {
    return arena(std::ssize(arenas) - 1 - static_cast<int64_t>(device), bytes);
  }
  void *output(int64_t number, const int64_t *shape);
  void copy(void *target, const void *source, int64_t bytes);
  void *append(int64_t number, int64_t offset, const void *source, int64_t bytes);
  void *swap(int64_t number, int64_t other);
  int64_t draw();
  void launch(const pliant_kernel_launch *launch);
  bool observes() const { return options.observe != nullptr; }
  void observe(int64_t launch, const void *result, int64_t bytes);
  [[noreturn]] void refuse(const int64_t *values, const char *const *texts);
  void poll() { deadline.check(); }
  void transfer(void *target, const void *source, int64_t bytes, int64_t to, int64_t from);
  void launchOnDevice(int64_t launch, int64_t kernel, void *const *buffers, const int64_t *sizes, int64_t groups,
                      int64_t scratchBytes);
  void callEngine(int64_t engine, void *const *buffers, const int64_t *sizes, int64_t firstArena);

private:
  using Clock = std::chrono::steady_clock;

  struct Arena {
    format::Device device;
    Block block;
    DeviceBlock onDevice;
    uint64_t charged = 0;

    std::byte *data() const { return device == format::Device::Cpu ? block.data() : onDevice.data(); }
  };

  void copyInParts(void *target, format::Device to, const void *source, format::Device from, int64_t bytes,
                   CopyTerms terms = {});
  /// Whether it is an output that the program never reads, so that a download to it need not be waited for.
  bool isUnreadOutput(const void *data) const;
  void charge(uint64_t &account, uint64_t bytes);
  void reserveScratch(uint64_t bytesPerThread);
  [[noreturn]] void reportFault(const pliant_kernel_launch &launch, format::KernelStatus status);

  const Signature &signature;
  const Residents &residents;
  ThreadPool &pool;
  const StateMemory &states;

  std::vector<Arena> arenas;
  ResidentPorts residentPorts;
  Streams streams;
  Block scratch;
  size_t scratchStride = 0;
  std::vector<format::KernelStatus> statuses; ///< Without faults between launches.
  Deadline deadline{statuses};

  uint64_t mostCharged = 0; ///< By any run, within the limit.

  // The state of the current run.
  std::span<pliant_tensor *> outputs;
  const OutputPlacer *placeOutput = nullptr;
  bool stateKeepsResidents = false;
  pliant_run_options options = {};
  uint64_t draws = 0;
  uint64_t chargedInAll = 0; ///< What this run has asked for, whatever earlier runs left allocated.
  uint64_t *chargedInStep = nullptr;
  uint64_t chargedForScratch = 0, chargedForDeviceScratch = 0, chargedForEngines = 0;
  format::Device lastLaunched = format::Device::Cpu; ///< Until its result has been observed.
  /// Inputs and outputs that the program takes to be on the host, while the caller has them on the GPU.
  std::vector<const void *> stayingOnCuda;
  std::vector<Block> downloadedInputs;
};

} // namespace pliant::runtime
