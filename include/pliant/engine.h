/* The interface of an engine: a plug-in that runs a cluster of a model, which it is given as ONNX.
 *
 * The engine NAME is the shared library libpliant_engine_NAME.so, which Pliant opens when it loads an artifact that
 * needs it. The library exports one function, pliant_engine.
 *
 * A function that can fail returns NULL on success, and otherwise a message that stays valid until the calling thread's
 * next call. Fields are only ever appended to these structs, and `struct_size` says which ones their maker knows. */
#ifndef PLIANT_ENGINE_H
#define PLIANT_ENGINE_H

#include "pliant/pliant.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct pliant_engine_bounds {
  int64_t least, typical, most;
} pliant_engine_bounds;

typedef struct pliant_engine_port {
  const char *name; /* As in the ONNX. */
  pliant_type type;
  size_t element_bytes;
  size_t rank;
  /* If not 0, this input is a shape tensor, and lies on the host. Every other tensor lies on the engine's device. */
  int host_tensor;
  /* The shape profile: of each element of a host tensor, and of each axis of another input. There are none for a static
   * shape, and there may be none for an engine that needs none. */
  size_t bound_count;
  const pliant_engine_bounds *bounds;
} pliant_engine_port;

/* All that it points to outlives the engine. */
typedef struct pliant_engine_cluster {
  size_t struct_size;
  const char *name;
  const void *onnx;
  size_t onnx_bytes;
  size_t input_count, output_count;
  const pliant_engine_port *const *inputs, *const *outputs;
  const char *const *settings; /* Each is "NAME=VALUE", up to a NULL. */
  const char *device;          /* Its model, such as "NVIDIA H100 (9.0)", or "cpu". */
  int64_t threads;             /* The most that one run may use. */
  /* Before `create` fails, it sets this to 1 if the engine works but cannot take this cluster. Pliant then runs the
   * cluster on its own kernels, if the artifact has them. */
  int *is_refused;
} pliant_engine_cluster;

/* One run. Tensors are dense and row-major, and on a GPU aligned to 256 bytes. The callbacks return NULL or 0 on
 * failure, and Pliant keeps the reason. */
typedef struct pliant_engine_call pliant_engine_call;
struct pliant_engine_call {
  size_t struct_size;
  const void *const *inputs;
  const int64_t *const *input_shapes;
  /* On CUDA, the CUstream to put all work on, whose context is current. The engine need not wait for it. */
  void *stream;
  /* The memory for an output, to be asked for once for each. */
  void *(*output)(const pliant_engine_call *, size_t index, const int64_t *shape);
  /* On a GPU, memory that lasts until this run's work is done. It counts towards the model's memory limit. */
  void *(*scratch)(const pliant_engine_call *, size_t bytes);
  /* Copies to device memory, in the stream's order. Host memory may be reused as soon as it returns. */
  int (*copy)(const pliant_engine_call *, void *target, const void *source, size_t bytes, int from_host);
};

typedef struct pliant_engine_functions {
  size_t struct_size;
  const char *(*create)(const pliant_engine_cluster *cluster, void **engine);
  /* Several threads may run one engine at once, each with a stream of its own. */
  const char *(*run)(void *engine, const pliant_engine_call *call);
  void (*destroy)(void *engine);
  /* Frees whatever the engine keeps for this stream, which has no work left. It may be NULL. */
  void (*release)(void *engine, void *stream);
} pliant_engine_functions;

PLIANT_API const pliant_engine_functions *pliant_engine(void);

#ifdef __cplusplus
}
#endif

#endif
