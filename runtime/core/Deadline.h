#pragma once

#include "pliant/pliant.h"
#include "runtime/format/KernelAbi.h"

#include <atomic>
#include <chrono>
#include <exception>
#include <span>

namespace pliant::runtime {

/// Decides when a run must stop, by its timeout and its `is_cancelled`, and tells the kernels that are under way.
class Deadline {
public:
  /// Answers the `must_stop` of each status. The first is that of the thread that runs the model.
  explicit Deadline(std::span<format::KernelStatus> statuses);
  Deadline(const Deadline &) = delete;
  Deadline &operator=(const Deadline &) = delete;

  void start(const pliant_run_options &options, std::chrono::steady_clock::time_point since);
  /// Throws if the run must stop. Only the thread that runs the model may call this.
  void check() const;
  /// Throws if kernels have been told to stop.
  void checkKernelsFinished() const {
    if (cause) [[unlikely]]
      std::rethrow_exception(cause);
  }

private:
  static int answerCaller(format::KernelStatus *status) noexcept;
  static int answerWorker(format::KernelStatus *status) noexcept;

  double timeout = 0;
  int (*isCancelled)(void *context) = nullptr;
  void *context = nullptr;
  std::chrono::steady_clock::time_point startTime;
  std::exception_ptr cause;
  std::atomic<bool> stopping = false;
};

} // namespace pliant::runtime
