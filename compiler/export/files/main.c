/* An example: runs the model, and prints its outputs' shapes and its time. */
#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE /* NOLINT(bugprone-reserved-identifier): it makes the C library declare realpath. */
#endif

#include "example_pliant.h"
#include "spinning_pool.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#ifndef WEIGHTS_PATH
#define WEIGHTS_PATH "example_pliant.weights"
#endif

static const char usage[] =
    "usage: [--weights FILE] [--dim NAME=SIZE]... [--input FILE]... [--output FILE]... [--threads N] [--runs N]\n"
    "Inputs and outputs are files of bare elements, in the model's order. An input that is not given is all zeros,\n"
    "and a dimension that is not given is 1, or as near to that as it may be.\n";

#define FAIL(...) (fputs("error: ", stderr), fprintf(stderr, __VA_ARGS__), fputc('\n', stderr), exit(1))

static char **flags;

/* The value of use number `index` of a flag, or NULL. */
static const char *given(const char *flag, size_t index) {
  for (char **pair = flags; *pair; pair += 2)
    if (strcmp(pair[0], flag) == 0 && index-- == 0)
      return pair[1];
  return NULL;
}

static int64_t number_in(const char *text, int64_t least) {
  char *end = NULL;
  const int64_t number = strtoll(text, &end, 10);
  if (end == text || *end != '\0' || number < least || number > INT32_MAX)
    FAIL("'%s' is not a number from %" PRId64 " to %d", text, least, INT32_MAX);
  return number;
}

static void *zeros(size_t count, size_t size) {
  void *memory = calloc(count + 1, size);
  if (!memory)
    FAIL("out of memory");
  return memory;
}

/* The size in `dim` if that is NAME=SIZE for this axis, and otherwise NULL. */
static const char *size_text(const char *dim, const pliant_export_axis *axis) {
  const size_t length = strlen(axis->name);
  return axis->size < 0 && strncmp(dim, axis->name, length) == 0 && dim[length] == '=' ? dim + length + 1 : NULL;
}

static int64_t size_of(const pliant_export_axis *axis) {
  for (size_t i = 0; given("--dim", i); ++i)
    if (size_text(given("--dim", i), axis))
      return number_in(size_text(given("--dim", i), axis), 0);
  return axis->size >= 0 ? axis->size : axis->least > 1 ? axis->least : axis->most < 1 ? axis->most : 1;
}

static bool names_a_dimension(const char *dim) {
  const pliant_export_port *port;
  for (size_t i = 0; (port = example_pliant_input(i)) != NULL; ++i)
    for (size_t axis = 0; axis < port->rank; ++axis)
      if (size_text(dim, &port->axes[axis]))
        return true;
  return false;
}

static size_t elements_in(const pliant_export_tensor *tensor) {
  size_t count = 1;
  for (size_t axis = 0; axis < tensor->rank; ++axis)
    if (__builtin_mul_overflow(count, (size_t)tensor->shape[axis], &count) || count > PTRDIFF_MAX)
      FAIL("an input is too large");
  return count;
}

static pliant_export_tensor make_input(const pliant_export_port *port, const char *path) {
  int64_t *shape = zeros(port->rank, sizeof *shape);
  for (size_t axis = 0; axis < port->rank; ++axis)
    shape[axis] = size_of(&port->axes[axis]);
  pliant_export_tensor input = {NULL, port->rank, shape};
  const size_t count = elements_in(&input);
  void *data = zeros(count, port->element_size);
  input.data = data;
  if (!path)
    return input;
  FILE *file = fopen(path, "rb");
  if (!file)
    FAIL("cannot read %s: %s", path, strerror(errno));
  if (fread(data, port->element_size, count, file) != count || fgetc(file) != EOF)
    FAIL("%s does not hold just the %zu elements of type %s of input '%s'", path, count, port->type, port->name);
  fclose(file);
  return input;
}

static void refuse_as_output(const char *source) {
  struct stat ours, theirs;
  for (size_t i = 0; given("--output", i); ++i)
    if (stat(source, &ours) == 0 && S_ISREG(ours.st_mode) && stat(given("--output", i), &theirs) == 0 &&
        ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino)
      FAIL("writing %s would replace %s, which is read", given("--output", i), source);
}

/* A file appears whole or not at all. A device or a pipe is written directly. */
static void write_file(const char *path, const void *data, size_t bytes) {
  struct stat existing;
  const bool is_direct = stat(path, &existing) == 0 && !S_ISREG(existing.st_mode);
  char resolved[PATH_MAX], temporary[PATH_MAX + 32];
  const char *target = realpath(path, resolved) ? resolved : path;
  snprintf(temporary, sizeof temporary, "%s.%ld.tmp", target, (long)getpid());
  FILE *file = is_direct ? fopen(path, "wb") : fopen(temporary, "wbx");
  if (file && fwrite(data, 1, bytes, file) == bytes && fclose(file) == 0 &&
      (is_direct || rename(temporary, target) == 0))
    return;
  const int cause = errno;
  if (file && !is_direct)
    remove(temporary);
  FAIL("cannot write %s: %s", path, strerror(cause));
}

static void show_output(const pliant_export_port *port, const pliant_export_tensor *output, const char *path) {
  printf("%s: %s[", port->name, port->type);
  for (size_t axis = 0; axis < output->rank; ++axis)
    printf("%s%" PRId64, axis == 0 ? "" : ", ", output->shape[axis]);
  puts("]");
  if (path)
    write_file(path, output->data, elements_in(output) * port->element_size);
}

static double milliseconds(void) {
  struct timespec now;
  timespec_get(&now, TIME_UTC);
  return (double)(now.tv_sec % 86400000) * 1e3 + (double)now.tv_nsec * 1e-6;
}

static int compare_times(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static bool are_known_flags(int argc, char **argv) {
  static const char *const known[] = {"--weights", "--dim", "--input", "--output", "--threads", "--runs"};
  int found = 0;
  for (int i = 1; i < argc; i += 2)
    for (size_t each = 0; each < sizeof known / sizeof *known; ++each)
      found += strcmp(argv[i], known[each]) == 0;
  return argc == 1 + 2 * found;
}

int main(int argc, char **argv) {
  if (!are_known_flags(argc, argv)) {
    fputs(usage, stderr);
    return 2;
  }
  flags = argv + 1;
  size_t input_count = 0, output_count = 0;
  while (example_pliant_input(input_count))
    ++input_count;
  while (example_pliant_output(output_count))
    ++output_count;
  if (given("--input", input_count) || given("--output", output_count))
    FAIL("the model has only %zu inputs and %zu outputs", input_count, output_count);
  for (size_t i = 0; given("--dim", i); ++i)
    if (!names_a_dimension(given("--dim", i)))
      FAIL("--dim '%s' is not NAME=SIZE for a dynamic dimension", given("--dim", i));
  const char *weights = given("--weights", 0) ? given("--weights", 0) : WEIGHTS_PATH;
  refuse_as_output(weights);
  for (size_t i = 0; given("--input", i); ++i)
    refuse_as_output(given("--input", i));
  pliant_export_tensor *inputs = zeros(input_count, sizeof *inputs), *outputs = zeros(output_count, sizeof *outputs);
  for (size_t i = 0; i < input_count; ++i)
    inputs[i] = make_input(example_pliant_input(i), given("--input", i));

  static spinning_pool pool;
  start_pool(&pool, given("--threads", 0) ? (int)number_in(given("--threads", 0), 1) : 1);
  const pliant_export_options options = {
      .weights_path = weights, .threads = pool.size, .parallel_for = pool_parallel_for, .context = &pool};
  example_pliant *model = NULL;
  pliant_export_error error;
  if (example_pliant_create(&options, &model, &error) != PLIANT_EXPORT_OK)
    FAIL("%s", error.message);

  const size_t runs = given("--runs", 0) ? (size_t)number_in(given("--runs", 0), 1) : 1;
  double *times = zeros(runs, sizeof *times);
  for (size_t run = 0; run < runs; ++run) {
    const double start = milliseconds();
    if (example_pliant_run(model, inputs, outputs, &error) != PLIANT_EXPORT_OK)
      FAIL("%s", error.message);
    times[run] = milliseconds() - start;
  }
  stop_pool(&pool);

  for (size_t i = 0; i < output_count; ++i)
    show_output(example_pliant_output(i), &outputs[i], given("--output", i));
  qsort(times, runs, sizeof *times, compare_times);
  printf("target %s\nmedian %.6f ms\n", example_pliant_target(model), times[runs / 2]);

  example_pliant_destroy(model);
  for (size_t i = 0; i < input_count; ++i) {
    free((void *)inputs[i].data);
    free((void *)inputs[i].shape);
  }
  free(inputs);
  free(outputs);
  free(times);
  return 0;
}
