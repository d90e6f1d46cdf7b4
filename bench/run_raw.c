/* Runs an artifact where there is no Python, on files of bare elements:
 *
 *   run_raw MODEL.pliant FOLDER SIZE...
 *
 * The sizes are those of every axis of every input. It reads FOLDER/in0, in1 and so on, writes FOLDER/out0 and so on,
 * and prints what an export's example program does. */
#include <pliant/pliant.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void require(int holds, const char *message) {
  if (!holds) {
    fprintf(stderr, "error: %s\n", message ? message : pliant_error_message());
    exit(1);
  }
}

static FILE *openNumbered(const char *folder, const char *stem, size_t number, const char *mode) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%s%zu", folder, stem, number);
  FILE *file = fopen(path, mode);
  require(file != NULL, path);
  return file;
}

static void *readAll(FILE *file) {
  fseek(file, 0, SEEK_END);
  const size_t bytes = (size_t)ftell(file);
  void *data = malloc(bytes + 1);
  require(data && fseek(file, 0, SEEK_SET) == 0 && fread(data, 1, bytes, file) == bytes, "cannot read an input");
  fclose(file);
  return data;
}

int main(int argc, char **argv) {
  enum { MOST = 1024 };
  static int64_t sizes[MOST];
  static pliant_input inputs[MOST];
  static pliant_tensor *outputs[MOST];
  require(argc >= 3 && argc <= MOST, "usage: run_raw MODEL.pliant FOLDER SIZE...");
  for (int i = 3; i < argc; ++i)
    sizes[i - 3] = strtoll(argv[i], NULL, 10);

  pliant_model *model = NULL;
  require(pliant_model_load(argv[1], NULL, &model) == PLIANT_OK, NULL);
  const size_t inputCount = pliant_model_input_count(model), outputCount = pliant_model_output_count(model);
  require(inputCount <= MOST && outputCount <= MOST, "the model has too many inputs or outputs");
  for (size_t i = 0, axes = 0; i < inputCount; axes += inputs[i++].rank) {
    const pliant_port *port = pliant_model_input(model, i);
    require(axes + pliant_port_rank(port) <= (size_t)argc - 3, "too few sizes");
    inputs[i] = (pliant_input){pliant_port_name(port), pliant_port_type(port), pliant_port_rank(port), sizes + axes,
                               readAll(openNumbered(argv[2], "in", i, "rb"))};
  }
  require(pliant_model_run(model, inputs, inputCount, outputs, outputCount, NULL) == PLIANT_OK, NULL);

  for (size_t i = 0; i < outputCount; ++i) {
    FILE *file = openNumbered(argv[2], "out", i, "wb");
    fwrite(pliant_tensor_data(outputs[i]), 1, pliant_tensor_bytes(outputs[i]), file);
    require(fclose(file) == 0, "cannot write an output");
    printf("%s: %s[", pliant_port_name(pliant_model_output(model, i)),
           pliant_type_name(pliant_tensor_type(outputs[i])));
    for (size_t axis = 0; axis < pliant_tensor_rank(outputs[i]); ++axis)
      printf("%s%" PRId64, axis == 0 ? "" : ", ", pliant_tensor_shape(outputs[i])[axis]);
    puts("]");
  }
  printf("target %s\n", pliant_model_target(model));
  return 0;
}
