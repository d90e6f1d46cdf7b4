/* Pliant's runtime: opens compiled models and runs them.
 *
 * Failure. A function that can fail returns a pliant_status, and pliant_error_message then gives the cause. It leaves
 * nothing to be freed, and every object stays usable. The other functions need valid arguments.
 *
 * Ownership. Each _open, _create, _load, _fork and _run hands over objects, which the caller frees with the matching
 * _destroy, in any order and from any thread. _destroy accepts NULL. Any other pointer that Pliant returns is borrowed
 * from the object that was asked, and lives as long as it. Pliant keeps no pointer that it is given.
 *
 * Threads. Any number of threads may use one object at once, as long as none destroys it and it is no state. Objects
 * stay usable in the child of a fork, except models on a GPU, whose drivers do not allow it.
 *
 * Options. Zero means the default for every field, and so does a NULL pointer to the whole. Fields are only ever
 * appended, and `struct_size` tells Pliant which ones the caller knows:
 *
 *   pliant_model_options options = {.struct_size = sizeof options, .threads = 2};
 */
#ifndef PLIANT_PLIANT_H
#define PLIANT_PLIANT_H

#include <stddef.h>
#include <stdint.h>

#define PLIANT_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* Such as "0.1.0". */
PLIANT_API const char *pliant_version_string(void);

/* ---- Errors ---- */

typedef enum pliant_status {
  PLIANT_OK = 0,
  PLIANT_ERROR_USAGE = 1, /* An argument or option makes no sense. */
  PLIANT_ERROR_INPUT = 2, /* The data given to a run does not suit the model. */
  PLIANT_ERROR_ARTIFACT =
      3,                    /* The artifact is unreadable, damaged, too new or not for this machine, or is not saved. */
  PLIANT_ERROR_LIMIT = 4,   /* A run was cancelled or met its timeout or memory limit, or memory ran out. */
  PLIANT_ERROR_INTERNAL = 5 /* A bug in Pliant. */
} pliant_status;

/* The cause of the calling thread's latest failure. Valid until its next one. */
PLIANT_API const char *pliant_error_message(void);

/* ---- Element types ---- */

/* Numbered as in ONNX. A bool is one byte, and an element of fewer than 8 bits is the low bits of its own byte. */
typedef enum pliant_type {
  PLIANT_TYPE_UNDEFINED = 0,
  PLIANT_TYPE_FLOAT32 = 1,
  PLIANT_TYPE_UINT8 = 2,
  PLIANT_TYPE_INT8 = 3,
  PLIANT_TYPE_UINT16 = 4,
  PLIANT_TYPE_INT16 = 5,
  PLIANT_TYPE_INT32 = 6,
  PLIANT_TYPE_INT64 = 7,
  PLIANT_TYPE_BOOL = 9,
  PLIANT_TYPE_FLOAT16 = 10,
  PLIANT_TYPE_FLOAT64 = 11,
  PLIANT_TYPE_UINT32 = 12,
  PLIANT_TYPE_UINT64 = 13,
  PLIANT_TYPE_BFLOAT16 = 16,
  PLIANT_TYPE_FLOAT8_E4M3FN = 17,
  PLIANT_TYPE_FLOAT8_E4M3FNUZ = 18,
  PLIANT_TYPE_FLOAT8_E5M2 = 19,
  PLIANT_TYPE_FLOAT8_E5M2FNUZ = 20,
  PLIANT_TYPE_UINT4 = 21,
  PLIANT_TYPE_INT4 = 22,
  PLIANT_TYPE_FLOAT4_E2M1 = 23,
  PLIANT_TYPE_FLOAT8_E8M0 = 24,
  PLIANT_TYPE_UINT2 = 25,
  PLIANT_TYPE_INT2 = 26,
  PLIANT_TYPE_FLOAT6_E2M3 = 27,
  PLIANT_TYPE_FLOAT6_E3M2 = 28
} pliant_type;

/* NumPy's or ml_dtypes' name for the type, such as "float32", or "undefined". */
PLIANT_API const char *pliant_type_name(pliant_type type);

/* ---- Artifacts ---- */

/* The checked contents of a compiled model's file. Opening one runs none of its code, and works on any CPU. */
typedef struct pliant_artifact pliant_artifact;

/* Reads the file into memory, so nothing that happens to it afterwards matters. Models that are made from one artifact
 * share that memory, and so do the children of a fork. */
PLIANT_API pliant_status pliant_artifact_open(const char *path, pliant_artifact **artifact);
/* Maps the file instead, so that all the processes that map it share its memory. While the artifact or a model of it
 * lives, the file may be removed or replaced by a rename, but must not be changed in place, as `cp` does. */
PLIANT_API pliant_status pliant_artifact_map(const char *path, pliant_artifact **artifact);
PLIANT_API void pliant_artifact_destroy(pliant_artifact *artifact);

/* Writes a copy. An existing file is replaced atomically, or left as it was. */
PLIANT_API pliant_status pliant_artifact_save(const pliant_artifact *artifact, const char *path);

/* The JSON that `pliant inspect --json` prints. */
PLIANT_API const char *pliant_artifact_description(const pliant_artifact *artifact);

/* The `*size` bytes of the file, which live as long as the artifact does. */
PLIANT_API const void *pliant_artifact_data(const pliant_artifact *artifact, size_t *size);

/* ---- Models ---- */

/* An artifact made ready to run on this machine, with its own threads. */
typedef struct pliant_model pliant_model;

typedef struct pliant_model_options {
  size_t struct_size;
  /* Threads for one run, the caller included. By default, as many as affinity and the cgroup's quota allow. */
  int64_t threads;
  /* The most bytes for one run's intermediates, scratch and outputs, together with all that the model's states hold. By
   * default there is no limit. */
  uint64_t memory_limit;
  /* A target's name, such as "cpu:x86-64-v3". Code that needs more than it offers is not used. */
  const char *max_cpu;
} pliant_model_options;

/* Loads the artifact's code into this process, so the artifact must be trusted like a shared library. */
PLIANT_API pliant_status pliant_model_create(const pliant_artifact *artifact, const pliant_model_options *options,
                                             pliant_model **model);
/* pliant_artifact_open and pliant_model_create in one step. */
PLIANT_API pliant_status pliant_model_load(const char *path, const pliant_model_options *options, pliant_model **model);
PLIANT_API void pliant_model_destroy(pliant_model *model);

/* Frees the memory that is kept between runs. Runs that are under way keep theirs. */
PLIANT_API void pliant_model_release_memory(pliant_model *model);

PLIANT_API int64_t pliant_model_threads(const pliant_model *model);
/* The target whose code was chosen for this CPU, such as "cpu:x86-64-v3". */
PLIANT_API const char *pliant_model_target(const pliant_model *model);
/* The length of `kernels` in the artifact's description. */
PLIANT_API size_t pliant_model_kernel_count(const pliant_model *model);

/* One of a model's inputs or outputs. */
typedef struct pliant_port pliant_port;

/* Only Pliant makes these, and it may append fields. */
typedef struct pliant_axis {
  int64_t size;     /* -1 if it is dynamic. */
  const char *name; /* A dynamic axis's dimension or formula. Never NULL. */
  /* What was promised for a dynamic axis of an input. `typical` is -1 if nothing was. */
  int64_t least, most, typical;
} pliant_axis;

PLIANT_API size_t pliant_model_input_count(const pliant_model *model);
PLIANT_API size_t pliant_model_output_count(const pliant_model *model);
/* These three return NULL for an index that is too large. */
PLIANT_API const pliant_port *pliant_model_input(const pliant_model *model, size_t index);
PLIANT_API const pliant_port *pliant_model_output(const pliant_model *model, size_t index);
PLIANT_API const pliant_axis *pliant_port_axis(const pliant_port *port, size_t index);
PLIANT_API const char *pliant_port_name(const pliant_port *port);
PLIANT_API pliant_type pliant_port_type(const pliant_port *port);
/* The highest, for an output whose rank varies from run to run. pliant_tensor_rank gives that of a run. */
PLIANT_API size_t pliant_port_rank(const pliant_port *port);

/* ---- Running ---- */

/* Where an input or output lies. CUDA's is that of the first device, in its primary context. */
typedef enum pliant_memory { PLIANT_MEMORY_HOST = 0, PLIANT_MEMORY_CUDA = 2 } pliant_memory;

/* An array that the caller lends for one run. Pliant neither copies nor writes it. */
typedef struct pliant_input {
  const char *name;
  pliant_type type;
  size_t rank;
  const int64_t *shape;
  const void *data; /* Dense, row-major and aligned to one element. It may be NULL if there are no elements. */
} pliant_input;

/* An output. It belongs to the caller, and may outlive its model. */
typedef struct pliant_tensor pliant_tensor;

PLIANT_API pliant_type pliant_tensor_type(const pliant_tensor *tensor);
PLIANT_API size_t pliant_tensor_rank(const pliant_tensor *tensor);
PLIANT_API const int64_t *pliant_tensor_shape(const pliant_tensor *tensor);
PLIANT_API size_t pliant_tensor_bytes(const pliant_tensor *tensor);
PLIANT_API pliant_memory pliant_tensor_memory(const pliant_tensor *tensor);
/* Dense, row-major, writable and aligned to 64 bytes. Never NULL. */
PLIANT_API void *pliant_tensor_data(pliant_tensor *tensor);
PLIANT_API void pliant_tensor_destroy(pliant_tensor *tensor);

/* What a run spends outside its kernels. Copies are those between the host and a device, timed by the device. */
typedef struct pliant_device_times {
  uint64_t upload_nanoseconds, upload_bytes;
  uint64_t download_nanoseconds, download_bytes;
  uint64_t engine_nanoseconds;
} pliant_device_times;

typedef struct pliant_run_options {
  size_t struct_size;
  /* The run is stopped after this many seconds, even within a kernel. By default there is no limit. */
  double timeout;
  /* If set, pliant_model_kernel_count counters, to each of which the run adds its kernel's time. A device's
   * kernels are timed by the device. */
  uint64_t *kernel_nanoseconds;
  /* Passed to the two callbacks, which are called on the thread that runs the model. */
  void *context;
  /* If set, it is asked before each kernel and each trip of a loop, and every few milliseconds or sooner within a
   * kernel. An answer other than 0 cancels the run. */
  int (*is_cancelled)(void *context);
  /* If set, it is shown each kernel's result. `kernel` is its position among the `kernels` of the description. */
  void (*observe)(void *context, size_t kernel, const void *data, size_t bytes);
  /* If not 0, it decides the numbers of the random operators that have no seed of their own. */
  uint64_t seed;
  /* Outputs that are computed there stay there, and pliant_tensor_memory says which do. They are complete on return. */
  pliant_memory output_memory;
  /* If set, where each of the `inputs` lies. Work that fills one must be done, or be in CUDA's legacy default stream.
   */
  const pliant_memory *input_memory;
  /* For pliant_state_run: outputs with an axis for the new positions, such as logits, get only so many of the last. */
  int64_t last_positions;
  /* If set, the run adds to each of its fields. */
  pliant_device_times *device_times;
} pliant_run_options;

/* Runs the model on all of its inputs, in any order. `output_count` must be pliant_model_output_count. On success
 * `outputs` holds a new tensor for each output, in the model's order; on failure it holds NULLs. */
PLIANT_API pliant_status pliant_model_run(pliant_model *model, const pliant_input *inputs, size_t input_count,
                                          pliant_tensor **outputs, size_t output_count,
                                          const pliant_run_options *options);

/* ---- States ---- */

/* What a model that was compiled with --state carries from run to run, such as a decoder's cache. Any number of states
 * share one model and its weights. Only one thread at a time may use a state; another gets PLIANT_ERROR_USAGE. */
typedef struct pliant_state pliant_state;

typedef struct pliant_state_options {
  size_t struct_size;
  /* The most positions that it may hold. By default 4096. It takes memory only for those that it does hold. */
  int64_t max_length;
} pliant_state_options;

PLIANT_API pliant_status pliant_state_create(pliant_model *model, const pliant_state_options *options,
                                             pliant_state **state);
/* Makes a copy, which goes its own way from here. The two share the memory of what they have in common. */
PLIANT_API pliant_status pliant_state_fork(pliant_state *state, pliant_state **copy);
PLIANT_API void pliant_state_destroy(pliant_state *state);

/* The positions that it holds. */
PLIANT_API int64_t pliant_state_length(const pliant_state *state);
PLIANT_API int64_t pliant_state_max_length(const pliant_state *state);
/* The memory that it uses, including what it shares with its forks. */
PLIANT_API uint64_t pliant_state_bytes(const pliant_state *state);
/* Makes it as it was new. */
PLIANT_API pliant_status pliant_state_reset(pliant_state *state);
/* Forgets the positions from `length` on. */
PLIANT_API pliant_status pliant_state_truncate(pliant_state *state, int64_t length);

/* Keeps a copy of these inputs, until a reset, so that runs leave them out. That suits those that stay the same, such
 * as the keys and values of a cross-attention. An input that an output feeds starts with this value; caches that share
 * a length must be given together, and be empty. A call that fails leaves the state as it was. */
PLIANT_API pliant_status pliant_state_hold(pliant_state *state, const pliant_input *inputs, size_t input_count);

/* As pliant_model_run, without the inputs that the state holds. The outputs that it keeps are NULL in `outputs`. A run
 * that fails leaves the state as it was, and one that would pass the maximum length fails with PLIANT_ERROR_LIMIT. */
PLIANT_API pliant_status pliant_state_run(pliant_state *state, const pliant_input *inputs, size_t input_count,
                                          pliant_tensor **outputs, size_t output_count,
                                          const pliant_run_options *options);

/* One state's part in a step. The fields mean what they do for pliant_state_run and its options. */
typedef struct pliant_step_part {
  pliant_state *state;
  const pliant_input *inputs;
  size_t input_count;
  pliant_tensor **outputs;
  size_t output_count;
  int64_t last_positions;
} pliant_step_part;

/* Runs several of the model's states together, so that they share the reading of its weights. Each gets what
 * pliant_state_run would give it, on the CPU to the last bit. A step that fails leaves every state as it was, and NULLs
 * in all the outputs. */
PLIANT_API pliant_status pliant_model_step(pliant_model *model, const pliant_step_part *parts, size_t part_count,
                                           const pliant_run_options *options);

/* The memory that all the model's states hold. What they share counts once. */
PLIANT_API uint64_t pliant_model_state_bytes(const pliant_model *model);

#ifdef __cplusplus
}
#endif

#endif
