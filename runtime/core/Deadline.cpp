#include "runtime/core/Deadline.h"

#include "runtime/core/Error.h"

#include <array>
#include <cstdio>
#include <utility>

namespace pliant::runtime {

using Clock = std::chrono::steady_clock;

Deadline::Deadline(std::span<format::KernelStatus> statuses) {
  for (format::KernelStatus &status : statuses) {
    status.must_stop = &status == statuses.data() ? answerCaller : answerWorker;
    status.context = this;
  }
}

void Deadline::start(const pliant_run_options &options, Clock::time_point since) {
  timeout = options.timeout;
  isCancelled = options.is_cancelled;
  context = options.context;
  startTime = since;
  if (std::exchange(cause, nullptr))
    stopping = false;
}

void Deadline::check() const {
  if (isCancelled && isCancelled(context) != 0)
    throw Error(PLIANT_ERROR_LIMIT, "the run was cancelled");
  if (timeout == 0 || std::chrono::duration<double>(Clock::now() - startTime).count() <= timeout)
    return;
  std::array<char, 32> seconds = {};
  std::snprintf(seconds.data(), seconds.size(), "%g", timeout);
  throw Error(PLIANT_ERROR_LIMIT, "the run was stopped by its timeout of " + std::string(seconds.data()) + " seconds");
}

/// A kernel cannot be unwound, so the exception waits until the launch is over.
int Deadline::answerCaller(format::KernelStatus *status) noexcept {
  auto &deadline = *static_cast<Deadline *>(status->context);
  try {
    if (!deadline.cause)
      deadline.check();
  } catch (...) {
    deadline.cause = std::current_exception();
    deadline.stopping = true;
  }
  return answerWorker(status);
}

int Deadline::answerWorker(format::KernelStatus *status) noexcept {
  if (!static_cast<const Deadline *>(status->context)->stopping.load(std::memory_order_relaxed))
    return 0;
  status->credit = 0; // The thread's remaining calls in this launch stop at their first checkpoint.
  return 1;
}

} // namespace pliant::runtime
