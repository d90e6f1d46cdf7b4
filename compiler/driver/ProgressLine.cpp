#include "compiler/driver/ProgressLine.h"

#include "compiler/support/Progress.h"

#include <condition_variable>
#include <cstdio>
#include <unistd.h>

namespace pliant {

std::jthread showProgress() {
  const char *given = std::getenv("PLIANT_PROGRESS_FD");
  int terminal = given ? static_cast<int>(std::strtol(given, nullptr, 10)) : STDERR_FILENO;
  if (!isatty(terminal))
    return {};
  return std::jthread([terminal](const std::stop_token &stop) {
    using namespace std::chrono_literals;
    const auto start = std::chrono::steady_clock::now();
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any sleeper;
    auto outlasts = [&](std::chrono::milliseconds pause) {
      return !sleeper.wait_for(lock, stop, pause, [&] { return stop.stop_requested(); });
    };
    if (!outlasts(2s))
      return;
    do {
      auto seconds = static_cast<int>((std::chrono::steady_clock::now() - start) / 1s);
      dprintf(terminal, "\rpliant: compiling, %d s: %s\033[K", seconds, Progress::get().c_str());
    } while (outlasts(100ms));
    dprintf(terminal, "\r\033[K");
  });
}

} // namespace pliant
