#pragma once

#include "runtime/core/Team.h"

#include <memory>

namespace pliant::runtime {

/// Lends its threads to one caller at a time.
class ThreadPool {
public:
  static constexpr int kMaxThreads = 1024;

  /// `threads` counts the caller.
  explicit ThreadPool(int threads, Workers kind = Workers::Own);
  ThreadPool(const ThreadPool &) = delete;
  ThreadPool &operator=(const ThreadPool &) = delete;
  ~ThreadPool();

  int size() const { return threads; }

  /// These two are Team's, for a pool of guests.
  void visit(const std::atomic<bool> &dismissed) { team->visit(dismissed); }
  void dismiss(std::atomic<bool> &dismissed) { team->dismiss(dismissed); }
  /// How many launches have been worth more than one thread, in a pool of guests.
  uint64_t callsForGuests() const { return guestCalls.load(std::memory_order_relaxed); }

  /// Runs all the tasks, of which there is at least one. Any number of threads may call this at once: those that find
  /// the workers busy run their tasks by themselves. Returns a number that is above that of every thread that took
  /// part.
  int run(const pliant_call &call) {
    if (const auto wanted = static_cast<int>(pliant_count_threads(call.launch, threads)); wanted > 1)
      return runShared(call, wanted);
    pliant_run_alone(&call);
    return 1;
  }

private:
  int runShared(const pliant_call &call, int participants);
  void abandonInheritedTeam();

  const int threads;
  const Workers kind;
  /// The generation of the process whose thread is using the team, or 0. So in a forked child it reads as free.
  alignas(kFalseSharingBytes) std::atomic<uint32_t> holder;
  std::atomic<uint64_t> guestCalls;
  uint32_t teamGeneration;
  std::unique_ptr<Team> team;
};

} // namespace pliant::runtime
