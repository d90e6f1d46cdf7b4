/* Runs a BERT-like encoder, such as MiniLM, on ONNX Runtime with Pliant as its provider. Prints the start of the first
 * output, and the time of a run.
 *
 *   encode_tokens /path/to/libpliant_provider.so model.onnx 101 7592 2088 102
 *
 * With - in place of the library, ONNX Runtime runs it alone. */
#define _POSIX_C_SOURCE 200809L

#include <onnxruntime_c_api.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { kInputs = 3, kMostTokens = 512, kRuns = 100 };

static const OrtApi *ort;

static void check(OrtStatus *status) {
  if (status) {
    fprintf(stderr, "error: %s\n", ort->GetErrorMessage(status));
    exit(1);
  }
}

/* This is all that a program adds. */
static void add_pliant(OrtEnv *env, OrtSessionOptions *options, const char *library) {
  const char *name = "PliantExecutionProvider";
  const OrtEpDevice *const *devices = NULL;
  size_t count = 0;
  check(ort->RegisterExecutionProviderLibrary(env, name, library));
  check(ort->GetEpDevices(env, &devices, &count));
  for (size_t i = 0; i < count; ++i)
    if (strcmp(ort->EpDevice_EpName(devices[i]), name) == 0)
      check(ort->SessionOptionsAppendExecutionProvider_V2(options, env, &devices[i], 1, NULL, NULL, 0));
}

static double milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

int main(int argc, char **argv) {
  const int64_t shape[] = {1, argc - 3};
  if (shape[1] < 1 || shape[1] > kMostTokens) {
    fprintf(stderr, "usage: %s LIBRARY|- MODEL.onnx TOKEN...\n", argv[0]);
    return 2;
  }
  ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  if (!ort)
    return 1;
  OrtEnv *env = NULL;
  OrtSessionOptions *options = NULL;
  OrtSession *session = NULL;
  check(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "example", &env));
  check(ort->DisableTelemetryEvents(env));
  check(ort->CreateSessionOptions(&options));
  if (strcmp(argv[1], "-") != 0)
    add_pliant(env, options, argv[1]);
  check(ort->CreateSession(env, argv[2], options, &session));

  static int64_t data[kInputs][kMostTokens];
  const char *input_names[kInputs] = {"input_ids", "attention_mask", "token_type_ids"};
  for (int64_t i = 0; i < shape[1]; ++i) {
    data[0][i] = strtoll(argv[3 + i], NULL, 10);
    data[1][i] = 1;
  }
  OrtMemoryInfo *memory = NULL;
  OrtValue *inputs[kInputs] = {NULL}, *output = NULL;
  check(ort->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &memory));
  for (int i = 0; i < kInputs; ++i)
    check(ort->CreateTensorWithDataAsOrtValue(memory, data[i], sizeof data[i], shape, 2,
                                              ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64, &inputs[i]));

  const char *output_name = "last_hidden_state";
  double best = 1e300;
  for (int run = 0; run < kRuns; ++run) {
    const double start = milliseconds();
    check(ort->Run(session, NULL, input_names, (const OrtValue *const *)inputs, kInputs, &output_name, 1, &output));
    const double took = milliseconds() - start;
    best = took < best ? took : best;
  }
  void *result = NULL;
  check(ort->GetTensorMutableData(output, &result));
  const float *values = result;
  printf("%.5f %.5f %.5f ...\nThe fastest of %d runs took %.2f ms.\n", values[0], values[1], values[2], kRuns, best);

  ort->ReleaseValue(output);
  for (int i = 0; i < kInputs; ++i)
    ort->ReleaseValue(inputs[i]);
  ort->ReleaseMemoryInfo(memory);
  ort->ReleaseSession(session);
  ort->ReleaseSessionOptions(options);
  ort->ReleaseEnv(env);
  return 0;
}
