/* Runs an artifact that maps a vector of floats to a float output:
 *
 *   build/bin/run_floats model.pliant 1 2.5 -3
 */
#include <pliant/pliant.h>

#include <stdio.h>
#include <stdlib.h>

static int fail(const char *message) {
  fprintf(stderr, "error: %s\n", message);
  return 1;
}

static int run(pliant_model *model, const float *values, int64_t count) {
  if (pliant_model_input_count(model) != 1 || pliant_model_output_count(model) != 1 ||
      pliant_port_type(pliant_model_output(model, 0)) != PLIANT_TYPE_FLOAT32)
    return fail("the model must have one input, and one float32 output");

  const pliant_input input = {
      .name = pliant_port_name(pliant_model_input(model, 0)),
      .type = PLIANT_TYPE_FLOAT32,
      .rank = 1,
      .shape = &count,
      .data = values,
  };
  pliant_tensor *output = NULL;
  if (pliant_model_run(model, &input, 1, &output, 1, NULL) != PLIANT_OK)
    return fail(pliant_error_message());

  const float *results = pliant_tensor_data(output);
  for (size_t i = 0; i < pliant_tensor_bytes(output) / sizeof *results; ++i)
    printf("%g\n", results[i]);
  pliant_tensor_destroy(output);
  return 0;
}

int main(int argc, char **argv) {
  enum { MOST_VALUES = 1024 };
  const int count = argc - 2;
  if (count < 0 || count > MOST_VALUES)
    return fail("usage: run_floats MODEL.pliant [up to 1024 numbers]");
  float values[MOST_VALUES];
  for (int i = 0; i < count; ++i) {
    char *end = NULL;
    values[i] = strtof(argv[i + 2], &end);
    if (end == argv[i + 2] || *end != '\0')
      return fail("the arguments after the model must be numbers");
  }

  const pliant_model_options options = {.struct_size = sizeof options, .threads = 1};
  pliant_model *model = NULL;
  if (pliant_model_load(argv[1], &options, &model) != PLIANT_OK)
    return fail(pliant_error_message());
  const int status = run(model, values, count);
  pliant_model_destroy(model);
  return status;
}
