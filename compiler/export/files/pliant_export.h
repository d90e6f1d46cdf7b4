/* The types that every exported model shares. */
#ifndef PLIANT_EXPORT_H
#define PLIANT_EXPORT_H

#include <stddef.h>
#include <stdint.h>

typedef enum pliant_export_status {
  PLIANT_EXPORT_OK = 0,
  PLIANT_EXPORT_USAGE = 1,  /* An argument or option makes no sense. */
  PLIANT_EXPORT_INPUT = 2,  /* The data given to a run does not suit the model. */
  PLIANT_EXPORT_LOAD = 3,   /* The weights are unreadable, damaged or another model's, or the CPU lacks a feature. */
  PLIANT_EXPORT_LIMIT = 4,  /* The run was cancelled, memory or the workspace ran out, or a size overflowed. */
  PLIANT_EXPORT_UNKNOWN = 5 /* From _plan: a size or a branch depends on the data. */
} pliant_export_status;

/* Where a function that fails puts the cause. Any of them takes NULL instead. */
typedef struct pliant_export_error {
  char message[512];
} pliant_export_error;

typedef struct pliant_export_axis {
  int64_t size;     /* -1 if it is dynamic. */
  const char *name; /* A dynamic axis's dimension or formula. */
  /* On a dynamic axis of an input: its range, and a number that it shares with the axes that must be as long. */
  int64_t least, most, symbol;
} pliant_export_axis;

/* One of a model's inputs or outputs. */
typedef struct pliant_export_port {
  const char *name;
  const char *type; /* As NumPy spells it. An element of fewer than 8 bits is the low bits of its own byte. */
  size_t element_size;
  size_t rank;
  const pliant_export_axis *axes;
} pliant_export_port;

/* Dense, row-major and aligned to one element. `data` may be NULL if there are no elements. */
typedef struct pliant_export_tensor {
  const void *data;
  size_t rank;
  const int64_t *shape;
} pliant_export_tensor;

/* Calls work(job, i) for each i in [0, count), on any threads and in any order, and returns when all have returned.
 * Once one call has returned, those that have not started have nothing left to do, and may be left out. It is fastest
 * if each i stays on one thread. */
typedef void pliant_export_parallel_for(void *context, int count, void (*work)(void *job, int i), void *job);

/* Zero means the default for every field. Fields are only ever appended. */
typedef struct pliant_export_options {
  /* The .weights file, which is read into memory; */
  const char *weights_path;
  /* or else its contents, aligned to 64 bytes, which must outlive the model. Models may share them. */
  const void *weights;
  size_t weights_size;

  /* The greatest `count` for `parallel_for`. Without that, everything runs on the caller. */
  int threads;
  pliant_export_parallel_for *parallel_for;
  /* If set, it is asked before each kernel and each trip of a loop, and every few milliseconds or sooner within a
   * kernel. Any thread of `parallel_for` may ask, but never two at once. An answer other than 0 cancels the run. */
  int (*is_cancelled)(void *context);
  void *context; /* For both callbacks. */

  /* One of the targets that were exported. Better ones are not used. */
  const char *max_cpu;
  /* If not 0, it decides the numbers of the random operators that have no seed of their own. */
  uint64_t seed;
} pliant_export_options;

#endif
