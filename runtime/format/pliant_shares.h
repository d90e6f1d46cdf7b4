/* How threads divide a kernel's tasks, in Pliant's runtime and in exports. It is both C and C++.
 *
 * Tasks are grouped into units, and each thread is dealt a contiguous share of the units. It takes half of what is left
 * of its share at a time, from the front; after that it takes from the back of the others' shares. So a thread that is
 * late holds nobody up. */
#ifndef PLIANT_SHARES_H
#define PLIANT_SHARES_H

#include "pliant_host.h"

#include <stdbool.h>

/* A kernel with its arguments. Thread `t` gets `scratch + t * scratch_stride` and `statuses[t]`. */
typedef struct pliant_call {
  const pliant_kernel_launch *launch;
  char *scratch;
  size_t scratch_stride;
  pliant_kernel_status *statuses;
} pliant_call;

/* A range of units, with its start in the high half and its end in the low. It is one word, to be atomic. */
typedef uint64_t pliant_units;

/* It fills two cache lines, as x86 cores fetch them in pairs. */
typedef struct pliant_share {
  pliant_units left;
} __attribute__((aligned(128))) pliant_share;

/* A call whose tasks have been dealt to `threads` shares. The launch is a copy, so that a thread reads few lines. */
typedef struct pliant_deal {
  pliant_kernel_launch launch;
  pliant_call call;
  pliant_share *shares;
  int64_t threads, units;
} pliant_deal;

static inline int64_t pliant_least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline uint32_t pliant_count_units(pliant_units units) { return (uint32_t)units - (uint32_t)(units >> 32); }

/* How many threads the launch is worth. Below 2, it is for `pliant_run_alone`. */
static inline int64_t pliant_count_threads(const pliant_kernel_launch *launch, int64_t available) {
  /* With less, moving the data between cores costs about as much as it saves. */
  const int64_t least_cycles_per_thread = 10000;
  return pliant_least(pliant_least(available, launch->tasks), launch->cycles / least_cycles_per_thread);
}

static inline void pliant_run_alone(const pliant_call *call) {
  const pliant_kernel_launch *launch = call->launch;
  call->statuses->prepared = 0;
  launch->kernel(launch->buffers, launch->symbols, 0, launch->tasks, call->scratch, call->statuses);
}

/* Fills in `deal`, and then its shares. A thread that has claimed units sees the deal. */
static inline void pliant_deal_tasks(pliant_deal *deal, const pliant_call *call, pliant_share *shares,
                                     int64_t threads) {
  /* A unit is the smallest piece that can change hands. Halving a share of 64 makes seven calls of the kernel. */
  const int64_t least_cycles_per_unit = 5000, most_units_per_thread = 64;
  const int64_t each = pliant_least(call->launch->cycles / threads / least_cycles_per_unit, most_units_per_thread);
  const int64_t units = pliant_least(threads * each, call->launch->tasks);
  const pliant_deal dealt = {*call->launch, *call, shares, threads, units};
  *deal = dealt;
  for (int64_t thread = threads - 1; thread >= 0; --thread)
    __atomic_store_n(&shares[thread].left,
                     (pliant_units)(thread * units / threads << 32 | (thread + 1) * units / threads), __ATOMIC_RELEASE);
}

/* Takes half of a share, from its front or its back. That is no units if the share is empty. */
static inline pliant_units pliant_claim(pliant_share *share, bool from_front) {
  pliant_units left = __atomic_load_n(&share->left, __ATOMIC_RELAXED);
  while (pliant_count_units(left) != 0) {
    const uint64_t begin = left >> 32, end = left & UINT32_MAX, half = (end - begin + 1) / 2;
    const uint64_t cut = from_front ? begin + half : end - half;
    const pliant_units front = begin << 32 | cut, back = cut << 32 | end;
    if (__atomic_compare_exchange_n(&share->left, &left, from_front ? back : front, true, __ATOMIC_ACQUIRE,
                                    __ATOMIC_RELAXED))
      return from_front ? front : back;
  }
  return 0;
}

static inline int64_t pliant_first_task(const pliant_deal *deal, uint64_t unit) {
  const int64_t tasks = deal->launch.tasks;
  return (int64_t)unit * (tasks / deal->units) + (int64_t)unit * (tasks % deal->units) / deal->units;
}

/* Runs `units`, which the thread has claimed from its own share, the rest of that, and then whatever it can take from
 * the others. Returns how many units that was. */
static inline uint32_t pliant_work(const pliant_deal *deal, int64_t thread, pliant_units units) {
  pliant_kernel_status *status = &deal->call.statuses[thread];
  char *scratch = deal->call.scratch;
  if (scratch)
    scratch += (size_t)thread * deal->call.scratch_stride;
  uint32_t done = 0;
  status->prepared = 0;
  for (int64_t step = 0; step < deal->threads; ++step) {
    pliant_share *share = &deal->shares[(thread + step) % deal->threads];
    if (step > 0)
      units = pliant_claim(share, false);
    for (; pliant_count_units(units) != 0; units = pliant_claim(share, step == 0)) {
      deal->launch.kernel(deal->launch.buffers, deal->launch.symbols, pliant_first_task(deal, units >> 32),
                          pliant_first_task(deal, units & UINT32_MAX), scratch, status);
      done += pliant_count_units(units);
    }
  }
  return done;
}

#endif
