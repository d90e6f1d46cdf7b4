/* The contract between a native host program and whatever runs it: Pliant's runtime, or an export. Stored artifacts
 * depend on the layout of these structs, to which fields are only ever appended.
 *
 * A host program has no early exit. Once something fails, `stopped` is set: from then on the functions here do nothing,
 * loops end, and the program runs out. */
#ifndef PLIANT_HOST_H
#define PLIANT_HOST_H

#include <stddef.h>
#include <stdint.h>

#ifndef PLIANT_HOST_FUNCTION
#define PLIANT_HOST_FUNCTION static inline
#endif

/* Arenas, scratch and weights start at a multiple of this. Inputs and outputs need only their element's alignment. */
enum { PLIANT_ALIGNMENT = 64 };

/* One for each thread. `fault` and `prepared` are 0 when the thread first calls the kernel in a launch. */
typedef struct pliant_kernel_status {
  /* An index that is out of range. The kernel reads nothing there and carries on. */
  int64_t fault;  /* 0, or one more than the position of the message in the launch's `faults`. */
  int64_t index;  /* The offending index. */
  int64_t extent; /* The size of the axis that it indexed. */
  /* For the kernel to note what its last call left in the thread's scratch. */
  int64_t prepared;
  /* The work that kernels may still do before they ask `must_stop`. They count it down and renew it. */
  int64_t credit;
  /* May be NULL. On an answer other than 0 the kernel returns, and leaves its result unfinished. */
  int (*must_stop)(struct pliant_kernel_status *);
  void *context; /* For `must_stop`. */
} __attribute__((aligned(128))) pliant_kernel_status;

/* Runs tasks [begin, end). Tasks are independent, and the result is the same however they are split among threads.
 * `scratch` is private to the calling thread, and keeps its contents for the length of a launch. A kernel calls no
 * library and uses at most 64 KiB of stack. */
typedef void pliant_kernel(void *const *buffers, const int64_t *symbols, int64_t begin, int64_t end, void *scratch,
                           pliant_kernel_status *status);

typedef struct pliant_kernel_launch {
  int64_t number; /* Its position among the kernels that `pliant inspect` lists. */
  pliant_kernel *kernel;
  void *const *buffers;
  const int64_t *symbols;
  int64_t tasks;             /* At least 1. */
  int64_t cycles;            /* Roughly what one core needs for all the tasks. */
  int64_t scratch;           /* Bytes for each thread. */
  const char *const *faults; /* The nodes that may report a fault, up to a NULL. It may itself be NULL. */
} pliant_kernel_launch;

/* In the shape of an output whose rank differs from run to run, the leading axes that it lacks this time. */
#define PLIANT_NO_AXIS (-((int64_t)1 << 62))

/* The bits of `stopped`. Where several are set, the lowest is the cause and the others its effects. */
enum {
  PLIANT_HOST_FAILED = 1,     /* One of the host's functions did, and has kept the reason. */
  PLIANT_HOST_NEEDS_DATA = 2, /* The program is only planning, and a size or a branch depends on data. */
  PLIANT_HOST_OVERFLOWED = 4  /* A size does not fit 64 bits. */
};

/* No function is called once `stopped` is set. artifact.fbs has an instruction of the same meaning for most. */
typedef struct pliant_host pliant_host;
struct pliant_host {
  int64_t stopped;
  int64_t planning; /* If set, buffers hold nothing, and only their sizes are wanted. */
  void *(*arena)(pliant_host *, int64_t arena, int64_t bytes);
  void *(*output)(pliant_host *, int64_t output, const int64_t *shape);
  void (*copy)(pliant_host *, void *target, const void *source, int64_t bytes);
  void *(*append)(pliant_host *, int64_t arena, int64_t offset, const void *source, int64_t bytes);
  void *(*swap)(pliant_host *, int64_t arena, int64_t other);
  int64_t (*draw)(pliant_host *);
  void (*launch)(pliant_host *, const pliant_kernel_launch *);
  void (*observe)(pliant_host *, int64_t launch, const void *result, int64_t bytes); /* May be NULL. */
  void (*refuse)(pliant_host *, const int64_t *values, const char *const *texts);
  void (*poll)(pliant_host *);
  /* Only Pliant's runtime has these. Devices are numbered as in artifact.fbs. */
  void (*transfer)(pliant_host *, void *target, const void *source, int64_t bytes, int64_t to, int64_t from);
  void (*launch_on_device)(pliant_host *, int64_t launch, int64_t kernel, void *const *buffers, const int64_t *sizes,
                           int64_t groups, int64_t scratch);
  void (*call_engine)(pliant_host *, int64_t engine, void *const *buffers, const int64_t *sizes, int64_t first_arena);
};

/* `sizes` are the model's symbols, in the order in which the inputs first have them. */
typedef void pliant_host_program(pliant_host *host, const int64_t *sizes, void *const *inputs, void *const *weights);

#ifndef __cplusplus

#define PLIANT_INTEGERS(...) ((const int64_t[]){__VA_ARGS__})
#define PLIANT_BUFFERS(...) ((void *const[]){__VA_ARGS__})
#define PLIANT_TEXTS(...) ((const char *const[]){__VA_ARGS__})

/* ---- Sizes ---- */

PLIANT_HOST_FUNCTION int64_t pliant_add(pliant_host *host, int64_t a, int64_t b) {
  int64_t sum;
  host->stopped |= __builtin_add_overflow(a, b, &sum) ? PLIANT_HOST_OVERFLOWED : 0;
  return sum;
}

PLIANT_HOST_FUNCTION int64_t pliant_mul(pliant_host *host, int64_t a, int64_t b) {
  int64_t product;
  host->stopped |= __builtin_mul_overflow(a, b, &product) ? PLIANT_HOST_OVERFLOWED : 0;
  return product;
}

/* These two round down, and give 0 for a divisor of 0. The CPU traps on INT64_MIN / -1 too. */
PLIANT_HOST_FUNCTION int64_t pliant_floordiv(pliant_host *host, int64_t a, int64_t b) {
  return b == 0 || b == -1 ? pliant_mul(host, a, b) : a / b - (a % b != 0 && (a < 0) != (b < 0));
}

PLIANT_HOST_FUNCTION int64_t pliant_mod(pliant_host *host, int64_t a, int64_t b) {
  const int64_t rest = b == 0 || b == -1 ? 0 : a % b;
  (void)host;
  return rest != 0 && (a < 0) != (b < 0) ? rest + b : rest;
}

PLIANT_HOST_FUNCTION int64_t pliant_min(pliant_host *host, int64_t a, int64_t b) {
  (void)host;
  return a < b ? a : b;
}

PLIANT_HOST_FUNCTION int64_t pliant_max(pliant_host *host, int64_t a, int64_t b) {
  (void)host;
  return a < b ? b : a;
}

PLIANT_HOST_FUNCTION int64_t pliant_broadcast(pliant_host *host, int64_t a, int64_t b) {
  (void)host;
  return a == 1 ? b : a;
}

/* pliant_read_int64 and the like: a size that the data decides. */
#define PLIANT_READER(name, type, value)                                                                               \
  PLIANT_HOST_FUNCTION int64_t pliant_read_##name(pliant_host *host, const void *data, int64_t index) {                \
    if (host->planning && !host->stopped)                                                                              \
      host->stopped = PLIANT_HOST_NEEDS_DATA;                                                                          \
    const type element = host->stopped ? 0 : ((const type *)data)[index];                                              \
    return value;                                                                                                      \
  }
PLIANT_READER(bool, uint8_t, element != 0)
PLIANT_READER(int8, int8_t, element)
PLIANT_READER(uint8, uint8_t, element)
PLIANT_READER(int16, int16_t, element)
PLIANT_READER(uint16, uint16_t, element)
PLIANT_READER(int32, int32_t, element)
PLIANT_READER(uint32, uint32_t, element)
PLIANT_READER(int64, int64_t, element)
PLIANT_READER(uint64, uint64_t, element > INT64_MAX ? pliant_add(host, INT64_MAX, 1) : (int64_t)element)

/* 47 random bits. */
PLIANT_HOST_FUNCTION int64_t pliant_draw(pliant_host *host) { return host->stopped ? 0 : host->draw(host); }

/* Fails with the message texts[0], values[0], texts[1], and so on up to a NULL. */
PLIANT_HOST_FUNCTION void pliant_refuse(pliant_host *host, const int64_t *values, const char *const *texts) {
  if (!host->stopped)
    host->refuse(host, values, texts);
}

/* Whether a loop makes another trip. The caller may cancel the run here. */
PLIANT_HOST_FUNCTION int64_t pliant_goes_on(pliant_host *host, int64_t condition) {
  if (!host->stopped)
    host->poll(host);
  return !host->stopped && condition != 0;
}

/* ---- Memory ---- */

/* Makes the arena at least this large, with arbitrary contents. */
PLIANT_HOST_FUNCTION void *pliant_arena(pliant_host *host, int64_t arena, int64_t bytes) {
  return host->stopped ? NULL : host->arena(host, arena, bytes);
}

/* In integers, since the arena is NULL after a failure. */
PLIANT_HOST_FUNCTION void *pliant_view(void *arena, int64_t offset) {
  return (void *)((uintptr_t)arena + (uintptr_t)offset); /* NOLINT(performance-no-int-to-ptr) */
}

PLIANT_HOST_FUNCTION void *pliant_output(pliant_host *host, int64_t output, const int64_t *shape) {
  return host->stopped ? NULL : host->output(host, output, shape);
}

PLIANT_HOST_FUNCTION void pliant_copy(pliant_host *host, void *target, const void *source, int64_t bytes) {
  if (!host->stopped)
    host->copy(host, target, source, bytes);
}

/* Copies to `offset` in the arena, which grows and keeps what lies before. Returns the arena's start. */
PLIANT_HOST_FUNCTION void *pliant_append(pliant_host *host, int64_t arena, int64_t offset, const void *source,
                                         int64_t bytes) {
  return host->stopped ? NULL : host->append(host, arena, offset, source, bytes);
}

/* Exchanges the memory of two arenas, and returns what is then that of the first. */
PLIANT_HOST_FUNCTION void *pliant_swap(pliant_host *host, int64_t arena, int64_t other) {
  return host->stopped ? NULL : host->swap(host, arena, other);
}

/* ---- Kernels ---- */

PLIANT_HOST_FUNCTION void pliant_launch(pliant_host *host, int64_t number, pliant_kernel *kernel, void *const *buffers,
                                        const int64_t *symbols, int64_t tasks, int64_t cycles, int64_t scratch,
                                        const char *const *faults) {
  const pliant_kernel_launch launch = {number, kernel, buffers, symbols, tasks, cycles, scratch, faults};
  if (!host->stopped && tasks > 0)
    host->launch(host, &launch);
}

/* Shows a launch's result to `pliant verify`. */
PLIANT_HOST_FUNCTION void pliant_observe(pliant_host *host, int64_t launch, const void *result, int64_t bytes) {
  if (host->observe && !host->stopped)
    host->observe(host, launch, result, bytes);
}

/* ---- Devices and engines ---- */

PLIANT_HOST_FUNCTION void pliant_transfer(pliant_host *host, void *target, const void *source, int64_t bytes,
                                          int64_t to, int64_t from) {
  if (!host->stopped)
    host->transfer(host, target, source, bytes, to, from);
}

PLIANT_HOST_FUNCTION void pliant_launch_on_device(pliant_host *host, int64_t launch, int64_t kernel,
                                                  void *const *buffers, const int64_t *sizes, int64_t groups,
                                                  int64_t scratch) {
  if (!host->stopped)
    host->launch_on_device(host, launch, kernel, buffers, sizes, groups, scratch);
}

/* Where the engine has allocated a result, appending nothing to its arena finds it. */
PLIANT_HOST_FUNCTION void pliant_call_engine(pliant_host *host, int64_t engine, void *const *buffers,
                                             const int64_t *sizes, int64_t first_arena) {
  if (!host->stopped)
    host->call_engine(host, engine, buffers, sizes, first_arena);
}

#endif
#endif
