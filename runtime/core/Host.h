#pragma once

#include "runtime/core/Memory.h"
#include "runtime/core/Signature.h"
#include "runtime/core/ThreadPool.h"

#include <chrono>

namespace pliant::runtime {

[[noreturn]] void failOverflow();

inline int64_t add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum))
    failOverflow();
  return sum;
}

inline int64_t multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product))
    failOverflow();
  return product;
}

/// Gives a host program, in any of its forms, memory and threads within the run's limits. It keeps its memory between
/// runs, so a warm one allocates only outputs. pliant_host.h says what the functions do; here a failure is thrown.
class Host {
public:
  /// A `memoryLimit` of 0 is none.
  Host(const Signature &signature, size_t arenaCount, ThreadPool &pool, uint64_t memoryLimit);

  /// Gets this much memory for intermediates from the system now, and not during a run.
  void reserve(size_t bytes);
  /// Whether it holds much memory that several runs in a row have not needed.
  bool isOversized() const;

  /// `results` starts as nulls. If the run fails, the caller destroys the tensors that it holds by then.
  void begin(std::span<pliant_tensor *> results, const pliant_run_options &settings);
  void end();

  std::byte *arena(int64_t number, int64_t bytes);
  void *output(int64_t number, const int64_t *shape);
  void copy(void *target, const void *source, int64_t bytes);
  void *append(int64_t number, int64_t offset, const void *source, int64_t bytes);
  void *swap(int64_t number, int64_t other);
  int64_t draw();
  void launch(const pliant_kernel_launch *launch);
  bool observes() const { return options.observe != nullptr; }
  void observe(int64_t launch, const void *result, int64_t bytes);
  [[noreturn]] void refuse(const int64_t *values, const char *const *texts);
  void poll();

private:
  using Clock = std::chrono::steady_clock;

  struct Arena {
    Block block;
    uint64_t charged = 0;
  };

  void charge(uint64_t &account, uint64_t bytes);
  void reserveScratch(uint64_t bytesPerThread);
  [[noreturn]] void reportFault(const pliant_kernel_launch &launch, format::KernelStatus status);

  const Signature &signature;
  ThreadPool &pool;
  const uint64_t memoryLimit;

  std::vector<Arena> arenas;
  Block scratch;
  size_t scratchStride = 0;
  std::vector<format::KernelStatus> statuses; ///< All zero between launches.

  uint64_t mostCharged = 0; ///< By any run, within the limit.
  int smallRuns = 0;        ///< In a row, of a quarter of that or less.

  // The state of the current run.
  std::span<pliant_tensor *> outputs;
  pliant_run_options options = {};
  Clock::time_point startTime;
  uint64_t draws = 0;
  uint64_t chargedInAll = 0; ///< What this run has asked for, whatever earlier runs left allocated.
  uint64_t chargedForScratch = 0;
};

} // namespace pliant::runtime
