#pragma once

#include "runtime/core/Team.h"

#include <memory>

namespace pliant::runtime {

/// Decides how many threads a launch is worth, and lends them to one caller at a time.
class ThreadPool {
public:
  static constexpr int kMaxThreads = 1024;

  /// `threads` counts the caller.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool &) = delete;
  ThreadPool &operator=(const ThreadPool &) = delete;
  ~ThreadPool();

  int size() const { return threads; }

  /// Runs all the tasks, of which there is at least one. `cycles` estimates their total cost. Any number of threads may
  /// call this at once: those that find the workers busy run their tasks by themselves. Returns a number that is above
  /// that of every thread that took part.
  int run(const KernelCall &call, int64_t cycles) {
    if (cycles >= 2 * kLeastCyclesPerThread && call.tasks > 1 && threads > 1)
      return runShared(call, cycles);
    call.runAlone();
    return 1;
  }

private:
  /// Below this, moving the data between cores costs about as much as it saves.
  static constexpr int64_t kLeastCyclesPerThread = 10'000;

  int runShared(const KernelCall &call, int64_t cycles);
  void abandonInheritedTeam();

  const int threads;
  /// The generation of the process whose thread is using the team, or 0. So in a forked child it reads as free.
  alignas(kFalseSharingBytes) std::atomic<uint32_t> holder;
  uint32_t teamGeneration;
  std::unique_ptr<Team> team;
};

} // namespace pliant::runtime
