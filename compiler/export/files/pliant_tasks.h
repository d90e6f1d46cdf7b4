/* How an export divides a kernel's tasks among the workers of a parallel-for.
 *
 * Tasks are grouped into units, and each worker is dealt a contiguous share of the units. It takes half of what is left
 * of its share at a time, from the front; after that it takes from the back of the others' shares. */
#ifndef PLIANT_TASKS_H
#define PLIANT_TASKS_H

#include "pliant_export.h"
#include "pliant_host.h"

#include <stdatomic.h>
#include <stdbool.h>

typedef struct pliant_worker {
  pliant_kernel_status status;
  _Alignas(128) _Atomic uint64_t share; /* Its first unit in the high half, and its end in the low. */
} pliant_worker;

typedef struct pliant_job {
  const pliant_kernel_launch *launch;
  pliant_worker *workers;
  char *scratch;
  size_t scratch_stride;
  const pliant_export_options *options;
  int64_t count, units;
  _Atomic int state;
} pliant_job;

enum { PLIANT_JOB_RUNNING, PLIANT_JOB_ASKING, PLIANT_JOB_CANCELLED };

/* The thread that runs the model may be waiting in `parallel_for`, so any worker asks, but only one at a time. */
static inline int pliant_must_stop(pliant_kernel_status *status) {
  pliant_job *job = status->context;
  int state = PLIANT_JOB_RUNNING;
  if (atomic_compare_exchange_strong(&job->state, &state, PLIANT_JOB_ASKING)) {
    state = job->options->is_cancelled(job->options->context) != 0 ? PLIANT_JOB_CANCELLED : PLIANT_JOB_RUNNING;
    atomic_store(&job->state, state);
  }
  if (state == PLIANT_JOB_CANCELLED)
    status->credit = 0; /* The worker's remaining calls stop at their first checkpoint. */
  return state == PLIANT_JOB_CANCELLED;
}

static inline pliant_kernel_status *pliant_start_worker(pliant_job *job, int worker) {
  pliant_kernel_status *status = &job->workers[worker].status;
  status->prepared = 0;
  status->must_stop = job->options->is_cancelled ? pliant_must_stop : NULL;
  status->context = job;
  return status;
}

static inline int64_t pliant_least(int64_t a, int64_t b) { return a < b ? a : b; }

/* False if the share is empty. */
static inline bool pliant_claim(pliant_worker *owner, bool front, int64_t *begin, int64_t *end) {
  uint64_t share = atomic_load_explicit(&owner->share, memory_order_relaxed), rest;
  do {
    const uint64_t first = share >> 32, last = share & UINT32_MAX, half = (last - first + 1) / 2;
    if (half == 0)
      return false;
    *begin = (int64_t)(front ? first : last - half);
    *end = *begin + (int64_t)half;
    rest = front ? share + (half << 32) : share - half;
  } while (!atomic_compare_exchange_weak(&owner->share, &share, rest));
  return true;
}

static inline int64_t pliant_first_task(const pliant_job *job, int64_t unit) {
  return unit * (job->launch->tasks / job->units) + unit * (job->launch->tasks % job->units) / job->units;
}

static inline void pliant_work(void *given, int worker) {
  pliant_job *job = given;
  pliant_kernel_status *status = pliant_start_worker(job, worker);
  char *scratch = job->scratch ? job->scratch + (size_t)worker * job->scratch_stride : NULL;
  for (int64_t step = 0, begin, end; step < job->count; ++step)
    while (pliant_claim(&job->workers[(worker + step) % job->count], step == 0, &begin, &end))
      job->launch->kernel(job->launch->buffers, job->launch->symbols, pliant_first_task(job, begin),
                          pliant_first_task(job, end), scratch, status);
}

/* Runs all the tasks, and sets `count` to the number of workers that may have taken part. */
static inline void pliant_run_job(pliant_job *job) {
  const pliant_export_options *options = job->options;
  /* Below the first, moving the data between cores costs about as much as it saves. */
  const int64_t least_cycles_per_worker = 10000, least_cycles_per_unit = 5000, most_units_per_worker = 64;
  const pliant_kernel_launch *launch = job->launch;
  job->count = pliant_least(pliant_least(options->threads, launch->tasks), launch->cycles / least_cycles_per_worker);
  if (job->count < 2) {
    job->count = 1;
    launch->kernel(launch->buffers, launch->symbols, 0, launch->tasks, job->scratch, pliant_start_worker(job, 0));
    return;
  }
  const int64_t each = pliant_least(launch->cycles / job->count / least_cycles_per_unit, most_units_per_worker);
  job->units = pliant_least(job->count * each, launch->tasks);
  for (int64_t worker = 0; worker < job->count; ++worker)
    atomic_store_explicit(&job->workers[worker].share,
                          (uint64_t)(worker * job->units / job->count << 32 | (worker + 1) * job->units / job->count),
                          memory_order_relaxed);
  options->parallel_for(options->context, (int)job->count, pliant_work, job);
}

#endif
