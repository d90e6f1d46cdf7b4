#include "runtime/core/Host.h"

#include "runtime/core/Error.h"
#include "runtime/core/Tensor.h"

#include <algorithm>
#include <ranges>

namespace pliant::runtime {

using format::Device::Cpu;
using std::to_string;

/// The pages of different states lie side by side in a device's blocks.
static bool hasPagesOnDevice(const Signature &signature) {
  return std::ranges::any_of(signature.caches, [](const Signature::CacheGroup &group) { return group.device != Cpu; });
}

Host::Host(const Signature &signature, std::span<const format::Device> arenaDevices, const Residents &residents,
           ThreadPool &pool, const StateMemory &states)
    : signature(signature), residents(residents), pool(pool), states(states),
      streams(residents, hasPagesOnDevice(signature)), statuses(pool.size()) {
  for (const format::Device device : arenaDevices)
    arenas.push_back({device});
  // For joint launches: each device's is as far from the end as its number.
  for (const format::Device device : format::EnumValuesDevice() | std::views::reverse)
    arenas.push_back({device});
}

void Host::reserve(size_t bytes) {
  if (arenas[0].device != Cpu)
    return;
  arenas[0].block.reserve(bytes);
  arenas[0].block.touchPages();
}

void Host::releaseMemory() {
  for (Arena &arena : arenas)
    arena = {arena.device};
  streams.releaseMemory();
  residentPorts.releaseMemory();
  downloadedInputs.clear();
  scratch = {};
  scratchStride = mostCharged = 0;
}

void Host::begin(std::span<pliant_tensor *> results, const OutputPlacer *placer, bool isForState,
                 const pliant_run_options &settings, Spending &spending) {
  chargedInStep = &spending.bytes;
  outputs = results;
  placeOutput = placer;
  stateKeepsResidents = isForState;
  residentPorts.begin();
  options = settings;
  deadline.start(options, spending.start);
  streams.begin(options.device_times);
  chargedInAll = chargedForScratch = chargedForDeviceScratch = chargedForEngines = draws = 0;
  lastLaunched = Cpu;
  stayingOnCuda.clear();
  for (Arena &arena : arenas)
    arena.charged = 0;
}

void Host::end() {
  residentPorts.end(streams);
  downloadedInputs.clear();
  if (std::ranges::find(outputs, nullptr) != outputs.end())
    throw Error(PLIANT_ERROR_INTERNAL, "the host program ended without making every output");
}

std::byte *Host::arena(int64_t number, int64_t bytes) {
  Arena &arena = arenas[number];
  charge(arena.charged, byteCount(bytes));
  if (arena.device == Cpu)
    arena.block.reserve(bytes);
  else
    streams.reserve(arena.onDevice, arena.device, bytes);
  return arena.data();
}

void *Host::output(int64_t number, const int64_t *shape) {
  const pliant_port &port = signature.outputs[number];
  std::span sizes(shape, port.shape.size());
  while (!sizes.empty() && sizes.front() == PLIANT_NO_AXIS)
    sizes = sizes.subspan(1);
  // Even an empty output's strides must fit, or nobody could index it.
  auto extent = static_cast<int64_t>(port.elementSize);
  bool empty = false;
  for (const int64_t size : sizes) {
    if (size < 0)
      throw Error(PLIANT_ERROR_INPUT,
                  "these inputs give output '" + std::string(port.name) + "' an axis of size " + to_string(size));
    empty |= size == 0;
    extent = multiply(extent, std::max<int64_t>(size, 1));
  }
  const uint64_t bytes = empty ? 0 : extent;
  uint64_t charged = 0;
  charge(charged, bytes);

  if (outputs[number]) // A copy to it may be under way.
    streams.wait();
  const bool stays = port.mayStayOnCuda && options.output_memory == PLIANT_MEMORY_CUDA;
  void *placed = placeOutput ? (*placeOutput)(number, sizes, bytes) : nullptr;
  pliant_tensor *tensor = createTensor(port.type, sizes.size(), stays || placed ? 0 : bytes);
  destroyTensor(std::exchange(outputs[number], tensor));
  if (placed) {
    tensor->data = {static_cast<std::byte *>(placed), bytes};
  } else if (stays) {
    streams.reserve(tensor->onDevice, format::Device::Cuda, bytes);
    tensor->onDevice.lend();
    tensor->data = {tensor->onDevice.data(), bytes};
    stayingOnCuda.push_back(tensor->onDevice.data());
  }
  std::ranges::copy(sizes, tensor->shape.begin());
  if (port.isResident() && !stateKeepsResidents)
    return residentPorts.output(port, tensor->data, stays && !placed ? format::Device::Cuda : Cpu);
  return tensor->data.data();
}

void Host::copy(void *target, const void *source, int64_t bytes) { copyInParts(target, Cpu, source, Cpu, bytes); }

/// The two are the same buffer, or lie apart.
void Host::copyInParts(void *target, format::Device to, const void *source, format::Device from, int64_t bytes,
                       CopyTerms terms) {
  constexpr uint64_t kBetweenPolls = 16 << 20;
  for (uint64_t done = 0, all = byteCount(bytes); done < all; done += kBetweenPolls) {
    if (done != 0)
      poll();
    streams.copy(static_cast<std::byte *>(target) + done, to, static_cast<const std::byte *>(source) + done, from,
                 std::min(all - done, kBetweenPolls), terms);
  }
}

void *Host::append(int64_t number, int64_t offset, const void *source, int64_t bytes) {
  Arena &arena = arenas[number];
  const uint64_t end = add(byteCount(offset), byteCount(bytes));
  charge(arena.charged, end);
  if (arena.device != Cpu) {
    streams.reserve(arena.onDevice, arena.device, end, offset);
  } else if (!arena.block.data() || end > arena.block.size()) {
    // Doubling keeps a long loop's copying linear.
    Block larger(end + offset);
    std::copy_n(arena.block.data(), offset, larger.data());
    arena.block = std::move(larger);
  }
  copyInParts(arena.data() + offset, arena.device, source, arena.device, bytes);
  return arena.data();
}

void *Host::swap(int64_t number, int64_t other) {
  std::swap(arenas[number], arenas[other]);
  return arenas[number].data();
}

int64_t Host::draw() {
  // Kernels hash this, so neighbouring numbers will do. Seed 1 counts from 0, as the reference interpreter does.
  uint64_t bits = (options.seed - 1) * 0x9E3779B97F4A7C15 + draws++;
  if (options.seed == 0)
    arc4random_buf(&bits, sizeof bits);
  return static_cast<int64_t>(bits % (uint64_t{1} << 47));
}

void Host::launch(const pliant_kernel_launch *launch) {
  poll();
  // A short kernel, as for sizes or masks, is not worth splitting the devices' work for.
  if (constexpr int64_t kLongCycles = 300'000; launch->cycles > kLongCycles)
    streams.submit();
  if (launch->scratch != 0)
    reserveScratch(byteCount(launch->scratch));
  const pliant_call call{launch, reinterpret_cast<char *>(scratch.data()), scratchStride, statuses.data()};

  const Clock::time_point before = options.kernel_nanoseconds ? Clock::now() : Clock::time_point();
  const int threads = pool.run(call);
  if (options.kernel_nanoseconds)
    options.kernel_nanoseconds[launch->number] += std::chrono::nanoseconds(Clock::now() - before).count();

  for (int thread = 0; thread < threads; ++thread)
    if (statuses[thread].fault != 0) [[unlikely]]
      reportFault(*launch, statuses[thread]);
  deadline.checkKernelsFinished();
}

void Host::observe(int64_t launch, const void *result, int64_t bytes) {
  Block downloaded;
  if (const format::Device device = std::exchange(lastLaunched, Cpu); device != Cpu) {
    downloaded.reserve(byteCount(bytes));
    streams.copy(downloaded.data(), Cpu, result, device, bytes);
    result = downloaded.data();
  }
  options.observe(options.context, launch, result, byteCount(bytes));
}

void Host::refuse(const int64_t *values, const char *const *texts) {
  std::string message = *texts;
  while (*++texts)
    message += to_string(*values++) + *texts;
  throw Error(PLIANT_ERROR_INPUT, message);
}

/// Raises `account`, which is part of what this run has asked for, to `bytes`.
void Host::charge(uint64_t &account, uint64_t bytes) {
  if (bytes <= account)
    return;
  const uint64_t more = bytes - std::exchange(account, bytes);
  chargedInAll += more;
  *chargedInStep += more;
  if (const uint64_t held = states.bytes(); states.limit != 0 && *chargedInStep + held > states.limit)
    throw Error(PLIANT_ERROR_LIMIT, "this run needs at least " + to_string(*chargedInStep) +
                                        " bytes, but the memory limit is " + to_string(states.limit) +
                                        (held == 0 ? "" : ", of which the model's states hold " + to_string(held)));
  mostCharged = std::max(mostCharged, chargedInAll);
}

/// The stride never shrinks, so that a thread's scratch stays in its own core's cache from one launch to the next.
void Host::reserveScratch(uint64_t bytesPerThread) {
  charge(chargedForScratch, multiply(static_cast<int64_t>(bytesPerThread), pool.size()));
  if (bytesPerThread <= scratchStride)
    return;
  constexpr int64_t kPage = 4096; // Prefetchers stop at the end of a page, so neighbours do not disturb each other.
  const int64_t stride = add(static_cast<int64_t>(bytesPerThread), kPage - 1) / kPage * kPage;
  scratchStride = 0; // In case the allocation fails.
  scratch.reserve(multiply(stride, pool.size()));
  scratchStride = stride;
}

void Host::reportFault(const pliant_kernel_launch &launch, format::KernelStatus status) {
  for (format::KernelStatus &each : statuses)
    each.fault = 0;
  for (int64_t place = 0; launch.faults && launch.faults[place]; ++place)
    if (status.fault == place + 1)
      failOutOfRange(status.index, status.extent, launch.faults[place]);
  throw Error(PLIANT_ERROR_INTERNAL, "kernel " + to_string(launch.number) + " reported an unknown fault");
}

} // namespace pliant::runtime
