/* A model that Pliant exported.
 *
 * PORTS
 *
 * One thread at a time may use one example_pliant. It stays usable after a failure. */
#ifndef EXAMPLE_PLIANT_H
#define EXAMPLE_PLIANT_H

#ifdef __cplusplus
extern "C" {
#endif

#include "pliant_export.h"

typedef struct example_pliant example_pliant;

/* These two return NULL for an index that is too large. */
const pliant_export_port *example_pliant_input(size_t index);
const pliant_export_port *example_pliant_output(size_t index);

pliant_export_status example_pliant_create(const pliant_export_options *options, example_pliant **model,
                                           pliant_export_error *error);
/* Accepts NULL. */
void example_pliant_destroy(example_pliant *model);

/* The target whose code was chosen for this CPU. */
const char *example_pliant_target(const example_pliant *model);

/* Takes a tensor for each input and fills in one for each output, in the order above. The outputs belong to the model
 * and last until its next run or plan, so copy one before feeding it back. */
pliant_export_status example_pliant_run(example_pliant *model, const pliant_export_tensor *inputs,
                                        pliant_export_tensor *outputs, pliant_export_error *error);

/* From the inputs' shapes alone, gives the outputs' shapes and the size of the workspace that a run needs. Either
 * pointer may be NULL. */
pliant_export_status example_pliant_plan(example_pliant *model, const pliant_export_tensor *inputs,
                                         pliant_export_tensor *outputs, size_t *workspace_size,
                                         pliant_export_error *error);

/* Later runs keep intermediates and outputs in this memory, which is aligned to 64 bytes, and allocate nothing. With
 * NULL, as at first, they use the heap. */
pliant_export_status example_pliant_set_workspace(example_pliant *model, void *workspace, size_t size,
                                                  pliant_export_error *error);

#ifdef __cplusplus
}
#endif

#endif
