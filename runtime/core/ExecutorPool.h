#pragma once

#include "runtime/core/Executor.h"

#include <array>
#include <atomic>

namespace pliant::runtime {

/// Lends each of a model's concurrent callers an executor, and decides how long their memory is kept between runs.
///
/// Up to 64 MiB in all always is. Beyond that, an executor gives its memory back once eight of the model's runs in a
/// row have needed a quarter of it or less, or once 1024 have done without that executor. It does not matter which
/// executors those runs had. There is no lock for a fork to leave held.
class ExecutorPool {
  struct Slot;

public:
  using Factory = std::function<std::unique_ptr<Executor>()>;

  /// For one run.
  class Loan {
  public:
    explicit Loan(ExecutorPool &pool);
    Loan(const Loan &) = delete;
    Loan &operator=(const Loan &) = delete;
    ~Loan();

    Executor *get() const { return executor.get(); }
    Executor *operator->() const { return get(); }

  private:
    ExecutorPool &pool;
    Slot *slot; ///< Null if all were taken.
    std::unique_ptr<Executor> executor;
  };

  explicit ExecutorPool(Factory make) : make(std::move(make)) {}

  /// That of the executors that are not on loan, and of freed outputs and device blocks.
  void releaseMemory();

private:
  struct alignas(kFalseSharingBytes) Slot {
    bool tryTake() { return !isTaken.load(std::memory_order_relaxed) && !isTaken.exchange(true); }
    void giveBack() { isTaken.store(false, std::memory_order_release); }

    std::atomic<bool> isTaken = false;
    std::unique_ptr<Executor> executor; ///< Only for whoever has taken the slot.
    std::atomic<uint64_t> heldBytes = 0;
    std::atomic<uint64_t> latestRun = 0; ///< Its own, as `runs` counts them.
    std::atomic<int> smallRuns = 0;      ///< The model's, in a row.
  };

  Slot *takeSlot();
  void takeBack(Slot &slot, std::unique_ptr<Executor> executor);
  /// False if the slot is taken.
  bool tryRelease(Slot &slot);

  const Factory make;
  std::atomic<uint64_t> heldInAll = 0;
  /// Only those that end while more is held than always is kept, so that a small model's callers share no counter.
  std::atomic<uint64_t> runs = 0;
  std::atomic<size_t> slotsUsed = 0;
  std::array<Slot, 256> slots;
};

} // namespace pliant::runtime
