// The threads behind a ThreadPool, and how they divide a kernel's tasks.
#pragma once

#include "runtime/format/KernelAbi.h"

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <thread>
#include <vector>

namespace pliant::runtime {

/// Two cache lines, as x86 cores fetch them in pairs.
inline constexpr size_t kFalseSharingBytes = 128;

/// A kernel with its arguments. Thread number `t` gets `scratch + t * scratchStride` and `statuses[t]`; the caller is
/// thread 0.
struct KernelCall {
  format::Kernel kernel;
  void *const *buffers;
  const int64_t *symbols;
  int64_t tasks;
  std::byte *scratch;
  size_t scratchStride;
  format::KernelStatus *statuses;

  /// Each thread calls this before its first `run`.
  void start(int thread) const { statuses[thread].prepared = 0; }
  void runAlone() const {
    start(0);
    run(0, 0, tasks);
  }
  void run(int thread, int64_t begin, int64_t end) const {
    kernel(buffers, symbols, begin, end, scratch + thread * scratchStride, statuses + thread);
  }
  /// Only thread 0 can find out that a run is to stop, so it does this while it waits for the others.
  void keepWatch() const {
    if (statuses->must_stop)
      statuses->must_stop(statuses);
  }
};

/// Tasks are grouped into *units*, and each thread is dealt a contiguous share of the units. It takes half of what is
/// left of its share at a time, from the front; after that it takes from the back of the others' shares.
///
/// A share is one atomic word, which is also all that an idle worker watches. A launch cannot end while a thread holds
/// units of it, so only such a thread reads the launch's description, and a worker that is late or asleep holds nobody
/// up: its share is taken from it.
class Team {
public:
  /// Starts `threads - 1` workers, or as many as the system allows.
  explicit Team(int threads);
  Team(const Team &) = delete;
  Team &operator=(const Team &) = delete;
  ~Team();

  /// Runs all the tasks on threads 0 to `participants - 1`. Only one thread may call this at a time.
  /// Requires participants <= units <= call.tasks.
  void run(const KernelCall &call, int participants, uint32_t units);

private:
  struct alignas(uint64_t) Units {
    uint32_t begin, end;
    uint32_t size() const { return end - begin; }
  };

  struct Seat {
    alignas(kFalseSharingBytes) std::atomic<Units> share;
    alignas(kFalseSharingBytes) std::atomic<uint32_t> asleep; ///< A futex.
  };

  enum class Side : uint8_t { Front, Back };

  static Units claim(Seat &seat, Side side);
  static void wake(Seat &seat);
  uint32_t workFrom(int thread, Units first);
  void serve(int thread);
  void sleep(Seat &seat);

  struct alignas(kFalseSharingBytes) {
    KernelCall call;
    int participants;
    uint32_t units;
  } launch = {};
  /// How many units the workers have finished in all launches, modulo 2^32.
  alignas(kFalseSharingBytes) std::atomic<uint32_t> finished;
  alignas(kFalseSharingBytes) std::atomic<bool> stopping;
  std::atomic<int> callerCpu = -1;
  std::vector<Seat> seats;
  std::vector<std::thread> workers;
};

} // namespace pliant::runtime
