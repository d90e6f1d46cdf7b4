#include "runtime/device/Pacer.h"

#include <algorithm>
#include <chrono>
#include <vector>

namespace pliant::runtime {
namespace {

constexpr double kQueueSeconds = 0.016, kWorthTiming = kQueueSeconds / 4;
/// Whatever its work, a launch takes about this long, so a long loop of tiny ones cannot fill memory with its queue.
constexpr double kLaunchSeconds = 4e-6;

double workInGroup(const DeviceLaunch &launch) {
  double work = 1;
  if (launch.kernel.divisible() || launch.kernel.routine() != format::Routine::Generated)
    for (const int64_t size : launch.kernel.divisible() ? launch.sizes.last(1) : launch.sizes)
      work *= static_cast<double>(std::max<int64_t>(size, 1));
  return work;
}

} // namespace

void Pacer::launch(Device &device, Stream &stream, DeviceLaunch whole, const std::function<void()> &poll) {
  const auto drain = [&] {
    stream.finish();
    drained();
  };
  Timing &timing = timings[whole.number];
  const double each = workInGroup(whole);
  // Fewer groups than the device runs at once would take no less time.
  const int64_t wave = whole.kernel.divisible() && whole.kernel.phases() == 1 ? device.groupsAtOnce() : whole.groups;
  std::vector<int64_t> sizes;
  for (int64_t first = 0; first < whole.groups;) {
    DeviceLaunch part = whole;
    const double fitting = timing.work == 0 ? 0 : kQueueSeconds / (timing.secondsPerWork * each);
    part.groups = whole.groups - first;
    if (fitting < static_cast<double>(part.groups))
      part.groups = std::min(part.groups, std::max<int64_t>(static_cast<int64_t>(fitting) / wave, 1) * wave);
    if (first != 0) {
      sizes.assign(whole.sizes.begin(), whole.sizes.end());
      sizes.end()[-2] = first;
      part.sizes = sizes;
    }
    first += part.groups;

    const double work = each * static_cast<double>(part.groups), seconds = work * timing.secondsPerWork;
    const bool isTimed = work >= 2 * timing.work || seconds > kWorthTiming;
    if (isTimed || queuedSeconds + seconds > kQueueSeconds) {
      drain();
      poll();
    }
    const auto start = std::chrono::steady_clock::now();
    stream.launch(part);
    queuedSeconds += std::max(seconds, kLaunchSeconds);
    if (isTimed) {
      drain();
      timing = {work, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / work};
    }
  }
}

} // namespace pliant::runtime
