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

/// Where the threads besides the caller come from.
enum class Workers : uint8_t {
  Own,
  Guests ///< They belong to another pool, which lends them for a while. None is started.
};

/// Runs launches as pliant_shares.h divides them. The caller is thread 0.
///
/// A share is one atomic word, which is also all that an idle worker watches. A launch cannot end while a thread holds
/// units of it, so only such a thread reads `deal`, and a worker that is late or asleep holds nobody
/// up: its share is taken from it.
class Team {
public:
  /// Of its own, it starts `threads - 1` workers, or as many as the system allows.
  Team(int threads, Workers kind);
  Team(const Team &) = delete;
  Team &operator=(const Team &) = delete;
  ~Team();

  /// Runs all the tasks on threads 0 to `participants - 1`. Only one thread may call this at a time.
  void run(const pliant_call &call, int participants);

  /// The calling thread works as a guest until `dismiss` is called with this flag. It returns at once if there are
  /// enough guests already.
  void visit(const std::atomic<bool> &dismissed);
  void dismiss(std::atomic<bool> &dismissed);
  /// How many threads are worth a share. Nothing tells how many guests may come, so after the first dismissal that is
  /// the most that have been there at once.
  int expected() const {
    return hasDismissed.load(std::memory_order_relaxed) ? mostPresent.load(std::memory_order_relaxed)
                                                        : static_cast<int>(shares.size());
  }

private:
  struct alignas(kFalseSharingBytes) Sleeper {
    std::atomic<uint32_t> asleep; ///< A futex.
    std::atomic<bool> hasGuest;
  };

  static void wake(Sleeper &sleeper);
  bool isCalled(int thread, const std::atomic<bool> &dismissed, std::memory_order order);
  void serve(int thread, const std::atomic<bool> &dismissed);
  void sleep(int thread, const std::atomic<bool> &dismissed);

  alignas(kFalseSharingBytes) pliant_deal deal = {};
  /// How many units the workers have finished in all launches, modulo 2^32.
  alignas(kFalseSharingBytes) std::atomic<uint32_t> finished;
  alignas(kFalseSharingBytes) std::atomic<bool> stopping;
  std::atomic<int> callerCpu = -1;
  std::atomic<bool> hasDismissed;
  std::atomic<int> mostPresent = 1;
  std::vector<pliant_share> shares;
  std::vector<Sleeper> sleepers;
  std::vector<std::thread> workers;
};

} // namespace pliant::runtime
