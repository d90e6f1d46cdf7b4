/* How an export runs a kernel's tasks on the workers of a parallel-for. */
#ifndef PLIANT_TASKS_H
#define PLIANT_TASKS_H

#include "pliant_export.h"
#include "pliant_shares.h"

#include <stdatomic.h>

typedef struct pliant_job {
  const pliant_export_options *options;
  pliant_deal deal;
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

static inline void pliant_watch(pliant_job *job, pliant_kernel_status *status) {
  status->must_stop = job->options->is_cancelled ? pliant_must_stop : NULL;
  status->context = job;
}

static inline void pliant_work_on_job(void *given, int worker) {
  pliant_job *job = given;
  pliant_watch(job, &job->deal.call.statuses[worker]);
  pliant_work(&job->deal, worker, pliant_claim(&job->deal.shares[worker], true));
}

/* Runs all the tasks. Returns the number of workers that may have taken part. */
static inline int64_t pliant_run_job(pliant_job *job, const pliant_call *call, pliant_share *shares) {
  const int64_t workers = pliant_count_threads(call->launch, job->options->threads);
  if (workers < 2) {
    pliant_watch(job, call->statuses);
    pliant_run_alone(call);
    return 1;
  }
  pliant_deal_tasks(&job->deal, call, shares, workers);
  job->options->parallel_for(job->options->context, (int)workers, pliant_work_on_job, job);
  return workers;
}

#endif
