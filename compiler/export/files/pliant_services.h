/* What an export does for its host program: the functions of a pliant_host. */
#ifndef PLIANT_SERVICES_H
#define PLIANT_SERVICES_H

#include "pliant_memory.h"
#include "pliant_tables.h"
#include "pliant_tasks.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

/* The state of one run or plan. */
typedef struct pliant_run {
  pliant_host host; /* First, so that a pointer to it is one to the whole. */
  const pliant_tables *tables;
  const pliant_export_options *options;
  pliant_memory memory;
  pliant_block *scratch, *outputs, *arenas;
  pliant_export_tensor *results;
  int64_t **shapes;               /* Of the results. */
  pliant_kernel_status *statuses; /* These two have one for each thread. */
  pliant_share *shares;
  uint64_t *next_draw;
  pliant_export_status status;
  pliant_export_error *error;
} pliant_run;

__attribute__((format(printf, 3, 4))) static inline pliant_export_status
pliant_report(pliant_export_error *error, pliant_export_status status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  if (error)
    vsnprintf(error->message, sizeof error->message, format, arguments);
  va_end(arguments);
  return status;
}

#define PLIANT_FAIL(run, ...)                                                                                          \
  ((run)->host.stopped |= PLIANT_HOST_FAILED, (run)->status = pliant_report((run)->error, __VA_ARGS__))

static inline void pliant_lack_memory(pliant_run *run, size_t bytes) {
  const pliant_memory *memory = &run->memory;
  if (memory->source == PLIANT_WORKSPACE && !pliant_fits(memory))
    PLIANT_FAIL(run, PLIANT_EXPORT_LIMIT, "this run needs at least %zu bytes, but the workspace has %zu",
                memory->front + memory->back, memory->workspace.size);
  else
    PLIANT_FAIL(run, PLIANT_EXPORT_LIMIT, "out of memory: cannot allocate %zu bytes", bytes);
}

/* The block's start, or NULL after a failure. */
static inline char *pliant_provide(pliant_run *run, pliant_block *block, int64_t bytes, int64_t kept) {
  if (bytes < 0)
    PLIANT_FAIL(run, PLIANT_EXPORT_INPUT, "these inputs lead to a tensor of negative size");
  else if (!run->host.stopped && !pliant_reserve(&run->memory, block, (size_t)bytes, (size_t)kept))
    pliant_lack_memory(run, (size_t)bytes);
  return run->host.stopped ? NULL : block->data;
}

static inline void *pliant_serve_arena(pliant_host *host, int64_t arena, int64_t bytes) {
  pliant_run *run = (pliant_run *)host;
  return pliant_provide(run, &run->arenas[arena], bytes, 0);
}

static inline void *pliant_serve_output(pliant_host *host, int64_t output, const int64_t *shape) {
  pliant_run *run = (pliant_run *)host;
  const pliant_export_port *port = &run->tables->outputs[output];
  int64_t extent = (int64_t)port->element_size;
  bool empty = false;
  size_t rank = port->rank;
  for (; rank > 0 && *shape == PLIANT_NO_AXIS; --rank)
    ++shape;
  for (size_t axis = 0; axis < rank; ++axis) {
    if (shape[axis] < 0) {
      PLIANT_FAIL(run, PLIANT_EXPORT_INPUT, "these inputs give output '%s' an axis of size %" PRId64, port->name,
                  shape[axis]);
      return NULL;
    }
    empty |= shape[axis] == 0;
    extent = pliant_mul(host, extent, pliant_max(host, shape[axis], 1));
    run->shapes[output][axis] = shape[axis];
  }
  char *data = host->stopped ? NULL : pliant_provide(run, &run->outputs[output], empty ? 0 : extent, 0);
  if (run->results)
    run->results[output] = (pliant_export_tensor){host->planning ? NULL : data, rank, run->shapes[output]};
  return data;
}

static inline void pliant_serve_copy(pliant_host *host, void *target, const void *source, int64_t bytes) {
  if (bytes > 0 && !host->planning)
    memmove(target, source, (size_t)bytes);
}

static inline void *pliant_serve_append(pliant_host *host, int64_t arena, int64_t offset, const void *source,
                                        int64_t bytes) {
  pliant_run *run = (pliant_run *)host;
  char *data = pliant_provide(run, &run->arenas[arena], bytes < 0 ? bytes : pliant_add(host, offset, bytes), offset);
  if (data)
    pliant_serve_copy(host, pliant_view(data, offset), source, bytes);
  return data;
}

static inline void *pliant_serve_swap(pliant_host *host, int64_t arena, int64_t other) {
  pliant_block *arenas = ((pliant_run *)host)->arenas, first = arenas[arena];
  arenas[arena] = arenas[other];
  arenas[other] = first;
  return arenas[arena].data;
}

/* Kernels hash this, so neighbouring numbers will do. */
static inline int64_t pliant_serve_draw(pliant_host *host) {
  return (int64_t)((*((pliant_run *)host)->next_draw)++ % (UINT64_C(1) << 47));
}

static inline void pliant_cancel(pliant_run *run) { PLIANT_FAIL(run, PLIANT_EXPORT_LIMIT, "the run was cancelled"); }

static inline void pliant_serve_poll(pliant_host *host) {
  pliant_run *run = (pliant_run *)host;
  if (run->options->is_cancelled && run->options->is_cancelled(run->options->context) != 0)
    pliant_cancel(run);
}

static inline void pliant_serve_launch(pliant_host *host, const pliant_kernel_launch *launch) {
  pliant_run *run = (pliant_run *)host;
  /* Prefetchers stop at the end of a page, so workers that have whole pages do not disturb each other. */
  const size_t threads = (size_t)run->options->threads, grain = threads > 1 ? 4096 : PLIANT_ALIGNMENT;
  const size_t each = (size_t)launch->scratch;
  pliant_serve_poll(host);
  if (each != 0 && !host->stopped &&
      (each > PLIANT_MOST_BYTES ||
       !pliant_reserve_scratch(&run->memory, run->scratch, pliant_round_up(each, grain) * threads)))
    pliant_lack_memory(run, each);
  if (host->stopped || host->planning)
    return;

  const pliant_call call = {launch, run->scratch->data, run->scratch->size / threads / grain * grain, run->statuses};
  pliant_job job = {.options = run->options};
  const int64_t workers = pliant_run_job(&job, &call, run->shares);
  if (job.state == PLIANT_JOB_CANCELLED)
    pliant_cancel(run);
  for (int64_t worker = 0; worker < workers; ++worker) {
    pliant_kernel_status *status = &run->statuses[worker];
    if (status->fault != 0 && !host->stopped)
      PLIANT_FAIL(run, PLIANT_EXPORT_INPUT, "index %" PRId64 " is out of range for an axis of size %" PRId64 " in %s",
                  status->index, status->extent, launch->faults[status->fault - 1]);
    if (status->fault != 0)
      status->fault = 0;
  }
}

static inline void pliant_serve_refuse(pliant_host *host, const int64_t *values, const char *const *texts) {
  pliant_run *run = (pliant_run *)host;
  PLIANT_FAIL(run, PLIANT_EXPORT_INPUT, "%s", *texts);
  while (run->error && *++texts) {
    const size_t length = strlen(run->error->message);
    snprintf(run->error->message + length, sizeof run->error->message - length, "%" PRId64 "%s", *values++, *texts);
  }
}

static inline pliant_host pliant_services(bool planning) {
  return (pliant_host){.planning = planning,
                       .arena = pliant_serve_arena,
                       .output = pliant_serve_output,
                       .copy = pliant_serve_copy,
                       .append = pliant_serve_append,
                       .swap = pliant_serve_swap,
                       .draw = pliant_serve_draw,
                       .launch = pliant_serve_launch,
                       .refuse = pliant_serve_refuse,
                       .poll = pliant_serve_poll};
}

#endif
