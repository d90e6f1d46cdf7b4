// Takes the place of the TensorRT plug-in. It holds each input against what TensorRT asks of it, and has the ONNX
// Runtime plug-in compute.
#include "runtime/engines/Plugin.h"
#include "runtime/format/SharedLibrary.h"
#include "tests/mock_cuda/Mock.h"

#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

namespace {

using namespace pliant::engines;
using mock::require;

constexpr size_t kContextBytes = 1 << 20;

void *reachAligned(const void *address, size_t bytes) {
  require(address && reinterpret_cast<uintptr_t>(address) % 256 == 0,
          "an engine's tensor must be aligned to 256 bytes");
  return mock::reach(address, bytes);
}

void requireInProfile(const pliant_engine_port &port, const void *data, const int64_t *shape) {
  for (size_t i = 0; i < port.bound_count; ++i) {
    const int64_t value = !port.host_tensor         ? shape[i]
                          : port.element_bytes == 8 ? static_cast<const int64_t *>(data)[i]
                                                    : static_cast<const int32_t *>(data)[i];
    require(port.bounds[i].least <= value && value <= port.bounds[i].most, "an input must lie inside the profile");
  }
}

class Engine {
public:
  explicit Engine(const pliant_engine_cluster &cluster) : cluster(cluster) {
    if (mock::setting("REFUSES", 0) != 0)
      throw Refusal("the mock refuses the cluster");
    check(inner->create(&cluster, &state));
  }
  Engine(const Engine &) = delete;
  Engine &operator=(const Engine &) = delete;
  ~Engine() { inner->destroy(state); }

  void release(void *stream) {
    const std::scoped_lock lock(mutex);
    if (const auto context = contexts.extract(stream))
      cuMemFree_v2(context.mapped());
  }

  /// Like TensorRT's, it keeps a context for each stream, and takes the memory for its activations from the call.
  void run(const pliant_engine_call &call) {
    if (const std::scoped_lock lock(mutex); !contexts.contains(call.stream))
      cuMemAlloc_v2(&contexts[call.stream], kContextBytes);
    granted(call.scratch(&call, mock::setting("ACTIVATIONS", 256)));
    cuStreamSynchronize(call.stream);
    std::vector<const void *> inputs(call.inputs, call.inputs + cluster.input_count);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const pliant_engine_port &port = *cluster.inputs[i];
      if (!port.host_tensor)
        inputs[i] = reachAligned(inputs[i], bytesOf(port, call.input_shapes[i]));
      requireInProfile(port, inputs[i], call.input_shapes[i]);
    }
    // An output passes through scratch, as one whose size the data decides does.
    Relay relay{call, call};
    relay.inputs = inputs.data();
    relay.output = [](const pliant_engine_call *self, size_t index, const int64_t *shape) {
      return outer(self).output(&outer(self), index, shape);
    };
    relay.copy = [](const pliant_engine_call *self, void *target, const void *source, size_t bytes, int) -> int {
      const pliant_engine_call &own = outer(self);
      reachAligned(target, bytes);
      void *scratch = own.scratch(&own, bytes);
      return scratch && own.copy(&own, scratch, source, bytes, 1) && own.copy(&own, target, scratch, bytes, 0);
    };
    check(inner->run(state, &relay));
  }

private:
  struct Relay : pliant_engine_call {
    const pliant_engine_call &given;
  };

  static const pliant_engine_call &outer(const pliant_engine_call *relay) {
    return static_cast<const Relay *>(relay)->given;
  }

  static void check(const char *message) {
    if (message)
      throw std::runtime_error(message);
  }

  const pliant_engine_cluster &cluster;
  const pliant_engine_functions *inner = pliant::format::SharedLibrary({"libpliant_engine_onnxruntime.so"})
                                             .get<decltype(pliant_engine)>("pliant_engine")();
  void *state = nullptr;
  std::mutex mutex;
  std::map<void *, void *> contexts;
};

} // namespace

const pliant_engine_functions *pliant_engine() { return &kFunctions<Engine>; }
