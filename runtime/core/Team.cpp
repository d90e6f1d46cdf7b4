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

Team::Team(int threads) : seats(threads) {
  const SignalsBlocked blocked;
  workers.reserve(threads - 1);
  for (int thread = 1; thread < threads; ++thread) {
    try {
      moveOffThisCpu(workers.emplace_back(&Team::serve, this, thread).native_handle());
    } catch (const std::system_error &) {
      break; // The shares of the missing workers get taken by the others.
    }
  }
}

Team::~Team() {
  stopping = true;
  for (Seat &seat : seats)
    wake(seat);
  for (std::thread &worker : workers)
    worker.join();
}

void Team::run(const KernelCall &call, int participants, uint32_t units) {
  const uint32_t before = finished.load(std::memory_order_relaxed);
  launch = {call, participants, units};
  if (const int cpu = sched_getcpu(); cpu != callerCpu.load(std::memory_order_relaxed))
    callerCpu.store(cpu, std::memory_order_relaxed);
  for (int thread = participants - 1; thread >= 0; --thread)
    seats[thread].share.store({thread * units / participants, (thread + 1) * units / participants},
                              std::memory_order_release);
  // Pairs with `sleep`: either the worker sees its share, or this thread sees that it is asleep.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  for (int thread = 1; thread < participants; ++thread)
    wake(seats[thread]);

  const uint32_t after = before + units - workFrom(0, claim(seats[0], Side::Front));
  while (!spinUntil([&] { return finished.load(std::memory_order_acquire) == after; }, kBetweenWatches))
    call.keepWatch();
}

Team::Units Team::claim(Seat &seat, Side side) {
  Units share = seat.share.load(std::memory_order_relaxed);
  while (share.size() != 0) {
    const uint32_t half = (share.size() + 1) / 2;
    const uint32_t cut = side == Side::Front ? share.begin + half : share.end - half;
    const Units front{share.begin, cut};
    const Units back{cut, share.end};
    if (seat.share.compare_exchange_weak(share, side == Side::Front ? back : front, std::memory_order_acquire))
      return side == Side::Front ? front : back;
  }
  return {};
}

/// Runs `first`, the rest of the thread's share, and then whatever it can take from the others. Returns how many units
/// that was.
uint32_t Team::workFrom(int thread, Units first) {
  const int64_t tasksPerUnit = launch.call.tasks / launch.units;
  const int64_t leftOver = launch.call.tasks % launch.units;
  const auto firstTask = [&](int64_t unit) { return unit * tasksPerUnit + unit * leftOver / launch.units; };
  uint32_t done = 0;
  const auto drain = [&](Units units, Seat &seat, Side side) {
    for (; units.size() != 0; units = claim(seat, side)) {
      launch.call.run(thread, firstTask(units.begin), firstTask(units.end));
      done += units.size();
    }
  };

  launch.call.start(thread);
  drain(first, seats[thread], Side::Front);
  for (int step = 1; step < launch.participants; ++step) {
    Seat &victim = seats[(thread + step) % launch.participants];
    drain(claim(victim, Side::Back), victim, Side::Back);
  }
  return done;
}

void Team::serve(int thread) {
  pthread_setname_np(pthread_self(), "pliant-worker");
  Seat &seat = seats[thread];
  const auto called = [&] {
    return seat.share.load(std::memory_order_relaxed).size() != 0 || stopping.load(std::memory_order_relaxed);
  };
  for (Clock::time_point lastMove; !stopping;) {
    if (!spinUntil(called, kSpinBeforeSleep))
      sleep(seat);
    if (sched_getcpu() == callerCpu.load(std::memory_order_relaxed) && Clock::now() - lastMove > kBetweenMoves) {
      moveOffThisCpu(pthread_self());
      lastMove = Clock::now();
    }
    if (const Units first = claim(seat, Side::Front); first.size() != 0)
      finished.fetch_add(workFrom(thread, first), std::memory_order_release);
  }
}

void Team::sleep(Seat &seat) {
  seat.asleep = 1;
  if (seat.share.load().size() == 0 && !stopping)
    futex(seat.asleep, FUTEX_WAIT_PRIVATE, 1);
  seat.asleep = 0;
}

void Team::wake(Seat &seat) {
  if (seat.asleep != 0 && seat.asleep.exchange(0) != 0)
    futex(seat.asleep, FUTEX_WAKE_PRIVATE, 1);
}

} // namespace pliant::runtime
