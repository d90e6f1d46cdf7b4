// The threads behind a ThreadPool.
#pragma once

#include "runtime/format/pliant_shares.h"

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <thread>
#include <vector>

namespace pliant::runtime {

/// Two cache lines, as x86 cores fetch them in pairs.
inline constexpr size_t kFalseSharingBytes = 128;

/// Runs launches as pliant_shares.h divides them. The caller is thread 0.
///
/// A share is one atomic word, which is also all that an idle worker watches. A launch cannot end while a thread holds
/// units of it, so only such a thread reads `deal`, and a worker that is late or asleep holds nobody
/// up: its share is taken from it.
class Team {
public:
  /// Starts `threads - 1` workers, or as many as the system allows.
  explicit Team(int threads);
  Team(const Team &) = delete;
  Team &operator=(const Team &) = delete;
  ~Team();

  /// Runs all the tasks on threads 0 to `participants - 1`. Only one thread may call this at a time.
  void run(const pliant_call &call, int participants);

private:
  struct alignas(kFalseSharingBytes) Sleeper {
    std::atomic<uint32_t> asleep; ///< A futex.
  };

  static void wake(Sleeper &sleeper);
  bool isCalled(int thread, std::memory_order order);
  void serve(int thread);
  void sleep(int thread);

  alignas(kFalseSharingBytes) pliant_deal deal = {};
  /// How many units the workers have finished in all launches, modulo 2^32.
  alignas(kFalseSharingBytes) std::atomic<uint32_t> finished;
  alignas(kFalseSharingBytes) std::atomic<bool> stopping;
  std::atomic<int> callerCpu = -1;
  std::vector<pliant_share> shares;
  std::vector<Sleeper> sleepers;
  std::vector<std::thread> workers;
};

} // namespace pliant::runtime
