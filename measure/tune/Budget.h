#pragma once

#include <atomic>
#include <chrono>

namespace pliant::tune {

/// Ends a stage of tuning whose time is up, or all of them after an interrupt.
struct OutOfTime {};

class Budget {
public:
  /// A signal handler may set `interrupted`.
  Budget(double seconds, const std::atomic<bool> &interrupted) : seconds(seconds), interrupted(interrupted) {}

  double spent() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(); }
  /// Until the end of this stage.
  double left() const { return stageEnd - spent(); }
  /// The stage's work is planned to end that many seconds from the start, and is cut off a little later.
  void endStageAt(double end) { stageEnd = end; }

  void check() const {
    constexpr double kGrace = 0.03;
    if (interrupted || left() < -kGrace * seconds)
      throw OutOfTime();
  }

  const double seconds;
  const std::atomic<bool> &interrupted;

private:
  const std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
  double stageEnd = std::numeric_limits<double>::infinity();
};

} // namespace pliant::tune
