#include "runtime/core/Team.h"

#include "runtime/core/Placement.h"

#include <chrono>
#include <csignal>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <system_error>
#include <unistd.h>

namespace pliant::runtime {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// Long enough to bridge the gap between two runs from Python, and short enough for an idle model to cost nothing.
constexpr auto kSpinBeforeSleep = 1ms;
/// A longer wait suggests more threads than cores, where the awaited thread may need this very core.
constexpr auto kSpinBeforeYield = 100us;
/// With more threads than cores, moving off the caller's never helps for long.
constexpr auto kBetweenMoves = 10ms;
constexpr auto kBetweenWatches = 2ms;

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

/// Waits without sleeping. Returns false if `ready` has not held within `patience`.
template <typename Ready>
bool spinUntil(Ready ready, Clock::duration patience) {
  constexpr int kSpinsPerLookAtClock = 64;
  for (Clock::time_point start;;) {
    for (int spin = 0; spin < kSpinsPerLookAtClock; ++spin) {
      if (ready())
        return true;
      relax();
    }
    const Clock::time_point now = Clock::now();
    if (start == Clock::time_point())
      start = now;
    if (now - start > patience)
      return false;
    if (now - start > kSpinBeforeYield)
      std::this_thread::yield();
  }
}

void futex(std::atomic<uint32_t> &word, int operation, uint32_t value) {
  syscall(SYS_futex, &word, operation, value, nullptr, nullptr, 0);
}

/// Threads started meanwhile inherit the mask, which leaves the application's signals to its own threads.
class SignalsBlocked {
public:
  SignalsBlocked() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPROF})
      sigdelset(&blocked, fault);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
  }
  SignalsBlocked(const SignalsBlocked &) = delete;
  SignalsBlocked &operator=(const SignalsBlocked &) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous, nullptr); }

private:
  sigset_t previous{};
};

} // namespace

Team::Team(int threads, Workers kind) : shares(threads), sleepers(threads) {
  if (kind == Workers::Guests)
    return;
  const auto work = [this](int thread) {
    pthread_setname_np(pthread_self(), "pliant-worker");
    serve(thread, stopping);
  };
  const SignalsBlocked blocked;
  workers.reserve(threads - 1);
  for (int thread = 1; thread < threads; ++thread) {
    try {
      moveOffThisCpu(workers.emplace_back(work, thread).native_handle());
    } catch (const std::system_error &) {
      break; // The shares of the missing workers get taken by the others.
    }
  }
}

Team::~Team() {
  dismiss(stopping);
  for (std::thread &worker : workers)
    worker.join();
}

void Team::run(const pliant_call &call, int participants) {
  const uint32_t before = finished.load(std::memory_order_relaxed);
  if (const int cpu = sched_getcpu(); cpu != callerCpu.load(std::memory_order_relaxed))
    callerCpu.store(cpu, std::memory_order_relaxed);
  pliant_deal_tasks(&deal, &call, shares.data(), participants);
  // Pairs with `sleep`: either the worker sees its share, or this thread sees that it is asleep.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  for (int thread = 1; thread < participants; ++thread)
    wake(sleepers[thread]);

  const uint32_t after = before + deal.units - pliant_work(&deal, 0, pliant_claim(shares.data(), true));
  // Only thread 0 can find out that a run is to stop, so it keeps asking while it waits for the others.
  while (!spinUntil([&] { return finished.load(std::memory_order_acquire) == after; }, kBetweenWatches))
    if (call.statuses->must_stop)
      call.statuses->must_stop(call.statuses);
}

void Team::visit(const std::atomic<bool> &dismissed) {
  for (int thread = 1; thread < std::ssize(sleepers); ++thread) {
    std::atomic<bool> &hasGuest = sleepers[thread].hasGuest;
    if (hasGuest.load(std::memory_order_relaxed) || hasGuest.exchange(true))
      continue;
    for (int most = mostPresent; most <= thread && !mostPresent.compare_exchange_weak(most, thread + 1);) {
    }
    serve(thread, dismissed);
    hasGuest = false;
    return;
  }
}

void Team::dismiss(std::atomic<bool> &dismissed) {
  dismissed = true;
  for (Sleeper &sleeper : sleepers)
    wake(sleeper);
  if (!hasDismissed.load(std::memory_order_relaxed))
    hasDismissed = true;
}

bool Team::isCalled(int thread, const std::atomic<bool> &dismissed, std::memory_order order) {
  return pliant_count_units(std::atomic_ref(shares[thread].left).load(order)) != 0 || dismissed.load(order);
}

void Team::serve(int thread, const std::atomic<bool> &dismissed) {
  for (Clock::time_point lastMove; !dismissed;) {
    if (!spinUntil([&] { return isCalled(thread, dismissed, std::memory_order_relaxed); }, kSpinBeforeSleep))
      sleep(thread, dismissed);
    if (sched_getcpu() == callerCpu.load(std::memory_order_relaxed) && Clock::now() - lastMove > kBetweenMoves) {
      moveOffThisCpu(pthread_self());
      lastMove = Clock::now();
    }
    if (const pliant_units first = pliant_claim(&shares[thread], true); pliant_count_units(first) != 0)
      finished.fetch_add(pliant_work(&deal, thread, first), std::memory_order_release);
  }
}

void Team::sleep(int thread, const std::atomic<bool> &dismissed) {
  std::atomic<uint32_t> &asleep = sleepers[thread].asleep;
  asleep = 1;
  if (!isCalled(thread, dismissed, std::memory_order_seq_cst))
    futex(asleep, FUTEX_WAIT_PRIVATE, 1);
  asleep = 0;
}

void Team::wake(Sleeper &sleeper) {
  if (sleeper.asleep != 0 && sleeper.asleep.exchange(0) != 0)
    futex(sleeper.asleep, FUTEX_WAKE_PRIVATE, 1);
}

} // namespace pliant::runtime
