#pragma once

#include "runtime/device/Device.h"

#include <functional>
#include <unordered_map>

namespace pliant::runtime {

/// Work that a device has been given cannot be taken back. So that a run can stop soon, this keeps only a few
/// milliseconds of it in a stream, and launches a long kernel a few workgroups at a time.
///
/// It learns each kernel's speed by waiting for a launch: the first, one of twice the work of the last that it timed,
/// and any that is long enough for the wait not to matter.
class Pacer {
public:
  /// `poll` is called whenever the stream has run dry, and may throw.
  void launch(Device &device, Stream &stream, DeviceLaunch whole, const std::function<void()> &poll);
  /// Notes that the stream has finished its work.
  void drained() { queuedSeconds = 0; }

private:
  struct Timing {
    double work = 0, secondsPerWork = 0;
  };

  std::unordered_map<int64_t, Timing> timings; ///< By kernel.
  double queuedSeconds = 0;
};

} // namespace pliant::runtime
