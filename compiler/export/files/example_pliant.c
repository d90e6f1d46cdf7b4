/* The functions of example_pliant.h: loading, and the checks around a run. */
#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE /* NOLINT(bugprone-reserved-identifier): it makes the C library declare madvise. */
#endif

#include "example_pliant.h"
#include "pliant_services.h"

#include <errno.h>
#include <time.h>

extern const pliant_tables example_pliant_tables;
static const pliant_tables *const tables = &example_pliant_tables;

struct example_pliant {
  pliant_export_options options;
  const pliant_level *level;
  pliant_block loaded_weights, workspace;
  void **weights, **inputs;
  int64_t *sizes, **shapes;
  /* Each has the scratch, the outputs and then the arenas: on the heap, and in a workspace or a plan. */
  pliant_block *owned, *lent;
  pliant_kernel_status *statuses; /* One for each thread, and then as many shares. */
  uint64_t next_draw;
  int small_runs;
};

static size_t block_count(void) { return 1 + tables->output_count + tables->arena_count; }

const pliant_export_port *example_pliant_input(size_t index) {
  return index < tables->input_count ? &tables->inputs[index] : NULL;
}

const pliant_export_port *example_pliant_output(size_t index) {
  return index < tables->output_count ? &tables->outputs[index] : NULL;
}

const char *example_pliant_target(const example_pliant *model) { return model->level->target; }

static bool runs_here(const pliant_level *level) {
  for (size_t i = 0; i < level->feature_count; ++i)
    if (!pliant_cpu_has(level->features[i]) || !pliant_cpu_permits(level->features[i]))
      return false;
  return true;
}

static pliant_export_status choose_level(example_pliant *model, pliant_export_error *error) {
  const pliant_level *level = tables->levels, *end = level + tables->level_count;
  while (model->options.max_cpu && strcmp(level->target, model->options.max_cpu) != 0)
    if (++level == end)
      return pliant_report(error, PLIANT_EXPORT_USAGE, "max_cpu is '%s', which was not exported",
                           model->options.max_cpu);
  const unsigned allowed = model->options.max_cpu ? level->allowed : ~0U;
  while ((allowed >> (level - tables->levels) & 1) == 0 || !runs_here(level))
    if (++level == end)
      return pliant_report(error, PLIANT_EXPORT_LOAD, "this CPU lacks a feature of %s", end[-1].target);
  model->level = level;
  return PLIANT_EXPORT_OK;
}

static pliant_export_status read_weights(example_pliant *model, pliant_export_error *error) {
  const char *path = model->options.weights_path;
  /* One byte more shows a file that is too long. */
  model->loaded_weights = pliant_allocate(tables->weights_size + 1);
  if (!model->loaded_weights.data)
    return pliant_report(error, PLIANT_EXPORT_LIMIT, "out of memory for the weights");
  FILE *file = fopen(path, "rb");
  model->options.weights = model->loaded_weights.data;
  model->options.weights_size = file ? fread(model->loaded_weights.data, 1, tables->weights_size + 1, file) : 0;
  const pliant_export_status status =
      !file || ferror(file) ? pliant_report(error, PLIANT_EXPORT_LOAD, "cannot read %s: %s", path, strerror(errno))
                            : PLIANT_EXPORT_OK;
  if (file)
    fclose(file);
  return status;
}

static pliant_export_status find_weights(example_pliant *model, pliant_export_error *error) {
  const pliant_export_options *options = &model->options;
  if (options->weights_path ? options->weights != NULL : !options->weights && tables->weight_count != 0)
    return pliant_report(error, PLIANT_EXPORT_USAGE, "give either weights_path or weights");
  const pliant_export_status status = options->weights_path ? read_weights(model, error) : PLIANT_EXPORT_OK;
  if (status != PLIANT_EXPORT_OK)
    return status;
  if ((uintptr_t)options->weights % PLIANT_ALIGNMENT != 0)
    return pliant_report(error, PLIANT_EXPORT_USAGE, "the weights are not aligned to %d bytes", PLIANT_ALIGNMENT);
  if (options->weights_size != tables->weights_size)
    return pliant_report(error, PLIANT_EXPORT_LOAD, "the weights are %s than this model's %" PRIu64 " bytes",
                         options->weights_size < tables->weights_size ? "shorter" : "longer", tables->weights_size);
  if (pliant_checksum(0, options->weights, options->weights_size) != tables->weights_checksum)
    return pliant_report(error, PLIANT_EXPORT_LOAD, "the weights are damaged, or are another model's");
  for (size_t i = 0; i < tables->weight_count; ++i)
    model->weights[i] = (char *)options->weights + tables->weight_offsets[i];
  return PLIANT_EXPORT_OK;
}

/* calloc may give NULL for no elements. */
#define ALLOCATE(pointer, count) (((pointer) = (__typeof__(pointer))calloc((count) + 1, sizeof *(pointer))) != NULL)

static bool allocate_state(example_pliant *model) {
  const size_t worker_bytes = (size_t)model->options.threads * (sizeof *model->statuses + sizeof(pliant_share));
  model->statuses = (void *)pliant_allocate(worker_bytes).data;
  bool made = model->statuses && ALLOCATE(model->weights, tables->weight_count) &&
              ALLOCATE(model->inputs, tables->input_count + tables->unused_count) &&
              ALLOCATE(model->sizes, tables->symbol_count + tables->unused_count) &&
              ALLOCATE(model->shapes, tables->output_count) && ALLOCATE(model->owned, block_count()) &&
              ALLOCATE(model->lent, block_count());
  for (size_t i = 0; made && i < tables->output_count; ++i)
    made = ALLOCATE(model->shapes[i], tables->outputs[i].rank);
  if (made)
    memset(model->statuses, 0, worker_bytes);
  return made;
}

pliant_export_status example_pliant_create(const pliant_export_options *options, example_pliant **model,
                                           pliant_export_error *error) {
  enum { MOST_THREADS = 1024 };
  if (!options || !model)
    return pliant_report(error, PLIANT_EXPORT_USAGE, "example_pliant_create was given NULL");
  *model = NULL;
  if (options->threads < 0 || options->threads > MOST_THREADS || (options->threads > 1 && !options->parallel_for))
    return pliant_report(error, PLIANT_EXPORT_USAGE,
                         "threads is %d, but must be between 1 and %d, and above 1 needs a parallel_for",
                         options->threads, MOST_THREADS);
  example_pliant *made = calloc(1, sizeof *made);
  if (!made)
    return pliant_report(error, PLIANT_EXPORT_LIMIT, "out of memory");
  made->options = *options;
  made->options.threads += options->threads == 0;
  /* The C standard has no better source of chance than the time and an address. */
  struct timespec now = {0, 0};
  timespec_get(&now, TIME_UTC);
  made->next_draw = pliant_checksum((uintptr_t)made, &now, sizeof now);

  pliant_export_status status = choose_level(made, error);
  if (status == PLIANT_EXPORT_OK)
    status =
        allocate_state(made) ? find_weights(made, error) : pliant_report(error, PLIANT_EXPORT_LIMIT, "out of memory");
  if (status == PLIANT_EXPORT_OK)
    *model = made;
  else
    example_pliant_destroy(made);
  return status;
}

void example_pliant_destroy(example_pliant *model) {
  if (!model)
    return;
  for (size_t i = 0; model->owned && i < block_count(); ++i)
    free(model->owned[i].data);
  for (size_t i = 0; model->shapes && i < tables->output_count; ++i)
    free(model->shapes[i]);
  free(model->loaded_weights.data);
  free((void *)model->weights);
  free((void *)model->inputs);
  free(model->sizes);
  free((void *)model->shapes);
  free(model->owned);
  free(model->lent);
  free(model->statuses);
  free(model);
}

pliant_export_status example_pliant_set_workspace(example_pliant *model, void *workspace, size_t size,
                                                  pliant_export_error *error) {
  if ((uintptr_t)workspace % PLIANT_ALIGNMENT != 0)
    return pliant_report(error, PLIANT_EXPORT_USAGE, "the workspace is not aligned to %d bytes", PLIANT_ALIGNMENT);
  model->workspace = (pliant_block){workspace, workspace ? size / PLIANT_ALIGNMENT * PLIANT_ALIGNMENT : 0, 0};
  return PLIANT_EXPORT_OK;
}

/* Sets the sizes of the symbols that the input has. One that no earlier input had is -1. */
static pliant_export_status bind_shape(int64_t *sizes, const pliant_export_port *port,
                                       const pliant_export_tensor *input, pliant_export_error *error) {
  if (input->rank != port->rank || (input->rank != 0 && !input->shape))
    return pliant_report(error, PLIANT_EXPORT_INPUT, "input '%s' has %zu axes, but the model needs %zu", port->name,
                         input->shape ? input->rank : 0, port->rank);
  for (size_t i = 0; i < port->rank; ++i) {
    const pliant_export_axis *axis = &port->axes[i];
    const int64_t size = input->shape[i];
    if (axis->size >= 0 && size != axis->size)
      return pliant_report(error, PLIANT_EXPORT_INPUT,
                           "input '%s' has size %" PRId64 " along axis %zu, but the model needs %" PRId64, port->name,
                           size, i, axis->size);
    if (axis->size >= 0)
      continue;
    if (size < axis->least || size > axis->most)
      return pliant_report(error, PLIANT_EXPORT_INPUT,
                           "dimension '%s' is %" PRId64 " in input '%s', but must be from %" PRId64 " to %" PRId64,
                           axis->name, size, port->name, axis->least, axis->most);
    if (sizes[axis->symbol] >= 0 && size != sizes[axis->symbol])
      return pliant_report(error, PLIANT_EXPORT_INPUT,
                           "dimension '%s' is %" PRId64 " in input '%s', but was %" PRId64 " before", axis->name, size,
                           port->name, sizes[axis->symbol]);
    sizes[axis->symbol] = size;
  }
  return PLIANT_EXPORT_OK;
}

static pliant_export_status check_data(const example_pliant *model, const pliant_export_port *port,
                                       const pliant_export_tensor *input, pliant_export_error *error) {
  size_t bytes = port->element_size;
  for (size_t i = 0; i < port->rank; ++i)
    bytes *= (size_t)input->shape[i];
  if (!input->data && bytes != 0)
    return pliant_report(error, PLIANT_EXPORT_INPUT, "input '%s' has no data", port->name);
  if ((uintptr_t)input->data % port->element_size != 0)
    return pliant_report(error, PLIANT_EXPORT_INPUT, "input '%s' is not aligned to its elements' %zu bytes", port->name,
                         port->element_size);
  bool is_overwritten = pliant_overlaps(model->workspace, input->data, bytes);
  for (size_t i = 0; i < tables->output_count; ++i)
    is_overwritten |= pliant_overlaps(model->owned[1 + i], input->data, bytes);
  if (is_overwritten)
    return pliant_report(error, PLIANT_EXPORT_USAGE,
                         "input '%s' lies in an earlier output or the workspace, which this run overwrites",
                         port->name);
  return PLIANT_EXPORT_OK;
}

static pliant_export_status execute(example_pliant *model, const pliant_export_tensor *inputs,
                                    pliant_export_tensor *outputs, bool planning, size_t *workspace_size,
                                    pliant_export_error *error) {
  if (!model || (!inputs && tables->input_count != 0) || (!outputs && !planning && tables->output_count != 0))
    return pliant_report(error, PLIANT_EXPORT_USAGE, "the model, its inputs or its outputs are NULL");
  for (size_t i = 0; i < tables->symbol_count; ++i)
    model->sizes[i] = -1;
  for (size_t i = 0; i < tables->input_count; ++i) {
    pliant_export_status status = bind_shape(model->sizes, &tables->inputs[i], &inputs[i], error);
    if (status == PLIANT_EXPORT_OK && !planning)
      status = check_data(model, &tables->inputs[i], &inputs[i], error);
    if (status != PLIANT_EXPORT_OK)
      return status;
    model->inputs[i] = (void *)inputs[i].data;
  }
  if (model->options.seed != 0)
    model->next_draw = (model->options.seed - 1) * UINT64_C(0x9E3779B97F4A7C15);

  if (!planning)
    pliant_trim(model->owned, block_count(), &model->small_runs);
  const pliant_memory memory = {.source = planning                ? PLIANT_COUNTED
                                          : model->workspace.data ? PLIANT_WORKSPACE
                                                                  : PLIANT_HEAP,
                                .workspace = model->workspace};
  pliant_block *blocks =
      memory.source == PLIANT_HEAP ? model->owned : memset(model->lent, 0, block_count() * sizeof *model->lent);
  pliant_run run = {.host = pliant_services(planning),
                    .tables = tables,
                    .options = &model->options,
                    .memory = memory,
                    .scratch = blocks,
                    .outputs = blocks + 1,
                    .arenas = blocks + 1 + tables->output_count,
                    .results = outputs,
                    .shapes = model->shapes,
                    .statuses = model->statuses,
                    .shares = (pliant_share *)(model->statuses + model->options.threads),
                    .next_draw = &model->next_draw,
                    .error = error};
  model->level->program(&run.host, model->sizes, model->inputs, model->weights);

  if (run.host.stopped & PLIANT_HOST_FAILED)
    return run.status;
  if (run.host.stopped & PLIANT_HOST_NEEDS_DATA)
    return pliant_report(error, PLIANT_EXPORT_UNKNOWN, "a size or a branch of this model depends on the data");
  if (run.host.stopped)
    return pliant_report(error, PLIANT_EXPORT_LIMIT, "these inputs lead to a size that overflows 64 bits");
  if (workspace_size)
    *workspace_size = run.memory.front + run.memory.back;
  return PLIANT_EXPORT_OK;
}

pliant_export_status example_pliant_run(example_pliant *model, const pliant_export_tensor *inputs,
                                        pliant_export_tensor *outputs, pliant_export_error *error) {
  return execute(model, inputs, outputs, false, NULL, error);
}

pliant_export_status example_pliant_plan(example_pliant *model, const pliant_export_tensor *inputs,
                                         pliant_export_tensor *outputs, size_t *workspace_size,
                                         pliant_export_error *error) {
  return execute(model, inputs, outputs, true, workspace_size, error);
}
