// What a Host does with accelerators and engines.
#include "runtime/core/Error.h"
#include "runtime/core/Host.h"
#include "runtime/device/EngineCall.h"
#include "runtime/device/Tables.h"

#include <algorithm>
#include <numeric>

namespace pliant::runtime {

using format::Device::Cpu;
using format::Device::Cuda;

void *Host::takeFromCuda(const pliant_port &port, const pliant_input &input) {
  if (port.mayStayOnCuda)
    return const_cast<void *>(stayingOnCuda.emplace_back(input.data));
  const int64_t bytes =
      std::accumulate(input.shape, input.shape + input.rank, static_cast<int64_t>(port.elementSize), multiply);
  void *copy = downloadedInputs.emplace_back(bytes).data();
  streams.copy(copy, Cpu, input.data, Cuda, bytes);
  return copy;
}

void Host::transfer(void *target, const void *source, int64_t bytes, int64_t to, int64_t from) {
  const auto where = [&](const void *address, int64_t assumed) {
    const auto device = static_cast<format::Device>(assumed);
    return device == Cpu && std::ranges::count(stayingOnCuda, address) != 0 ? Cuda : device;
  };
  copyInParts(target, where(target, to), source, where(source, from), bytes);
}

void Host::launchOnDevice(int64_t launch, int64_t kernel, void *const *buffers, const int64_t *sizes, int64_t groups,
                          int64_t scratchBytes) {
  const format::Device device = lastLaunched = residents.kernel(kernel).device();
  if (groups <= 0)
    return;
  const format::DeviceKernel &stored = residents.kernel(kernel);
  std::span ownSizes(sizes, stored.sizes());
  if (stored.routine() != format::Routine::Generated) {
    const int64_t standIn = kernel + stored.stand_in();
    if (standIn != kernel)
      ownSizes = ownSizes.first(ownSizes.size() - residents.kernel(standIn).sizes() - 1);
    const std::optional<size_t> needed = streams.on(device).scratchFor(stored.routine(), ownSizes);
    const bool fits = needed && (states.limit == 0 ||
                                 *chargedInStep + states.bytes() - chargedForDeviceScratch + *needed <= states.limit);
    if (!fits && standIn != kernel)
      return launchOnDevice(launch, standIn, buffers + kLibraryBuffers, sizes + ownSizes.size(),
                            sizes[stored.sizes() - 1], 0);
    if (!needed)
      throw Error(PLIANT_ERROR_ARTIFACT, "NVIDIA's library has no algorithm for these sizes; compile the model again");
    scratchBytes = static_cast<int64_t>(*needed);
  }
  if (options.kernel_nanoseconds)
    streams.on(device).finish();
  poll();
  charge(chargedForDeviceScratch, byteCount(scratchBytes));
  const Clock::time_point before = options.kernel_nanoseconds ? Clock::now() : Clock::time_point();
  streams.launch(kernel, buffers, ownSizes, groups, scratchBytes, [this] { poll(); });
  if (options.kernel_nanoseconds) {
    streams.on(device).finish();
    options.kernel_nanoseconds[launch] += std::chrono::nanoseconds(Clock::now() - before).count();
  }
}

void Host::callEngine(int64_t engine, void *const *buffers, const int64_t *sizes, int64_t firstArena) {
  poll();
  EngineServices services{.charge = [&](uint64_t bytes) { charge(chargedForEngines, bytes); }, .poll = [&] { poll(); }};
  if (firstArena >= 0)
    services.allocate = [&](size_t output, int64_t bytes) {
      return arena(firstArena + static_cast<int64_t>(output), bytes);
    };
  runEngine(residents.engine(engine), streams, buffers, sizes, services);
}

} // namespace pliant::runtime
