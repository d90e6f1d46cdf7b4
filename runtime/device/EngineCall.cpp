#include "runtime/device/EngineCall.h"

#include "runtime/core/Error.h"
#include "runtime/core/Host.h"

#include <algorithm>
#include <numeric>

namespace pliant::runtime {
namespace {

struct Call : pliant_engine_call {
  void *makeOutput(size_t index, const int64_t *shape) {
    if (index >= made.size() || made[index])
      throw Error(PLIANT_ERROR_INTERNAL, engine.describe() + " asked for an output that it has not, or has already");
    const pliant_engine_port &port = engine.outputs()[index];
    made[index] = true;
    if (allocate)
      return allocate(index,
                      std::accumulate(shape, shape + port.rank, static_cast<int64_t>(port.element_bytes), multiply));
    const size_t position = engine.inputs().size() + index;
    if (!std::equal(shape, shape + port.rank, shapes[position]))
      throw Error(PLIANT_ERROR_INTERNAL,
                  engine.describe() + " gave '" + port.name + "' another shape than the model does");
    return buffers[position];
  }

  void *makeScratch(size_t bytes) {
    if (engine.device() == format::Device::Cpu)
      throw Error(PLIANT_ERROR_INTERNAL, engine.describe() + " asked for device memory on the CPU");
    return streams.borrow(engine.device(), bytes);
  }

  int copyIn(void *target, const void *source, size_t bytes, int fromHost) {
    streams.copy(target, engine.device(), source, fromHost ? format::Device::Cpu : engine.device(), bytes);
    return 1;
  }

  const Engine &engine;
  Streams &streams;
  void *const *buffers;
  const std::function<void *(size_t, int64_t)> &allocate;
  std::vector<const int64_t *> shapes;
  std::vector<bool> made;
  std::exception_ptr failure;
};

/// A member of Call as a callback, whose type decides the result and arguments here.
template <auto Member, typename Result, typename... Arguments>
Result forward(const pliant_engine_call *table, Arguments... arguments) {
  Call &call = *static_cast<Call *>(const_cast<pliant_engine_call *>(table));
  try {
    return (call.*Member)(arguments...);
  } catch (...) {
    call.failure = std::current_exception();
    return Result();
  }
}

} // namespace

void runEngine(const Engine &engine, Streams &streams, void *const *buffers, const int64_t *sizes,
               const std::function<void *(size_t, int64_t)> &allocate) {
  Call call{{.struct_size = sizeof(pliant_engine_call),
             .inputs = buffers,
             .stream = engine.device() == format::Device::Cpu ? nullptr : streams.on(engine.device()).handle(),
             .output = forward<&Call::makeOutput>,
             .scratch = forward<&Call::makeScratch>,
             .copy = forward<&Call::copyIn>},
            engine,
            streams,
            buffers,
            allocate};
  for (const std::span ports : {engine.inputs(), engine.outputs().first(allocate ? 0 : engine.outputs().size())})
    for (const pliant_engine_port &port : ports)
      call.shapes.push_back(std::exchange(sizes, sizes + port.rank));
  call.input_shapes = call.shapes.data();
  call.made.resize(engine.outputs().size());
  const char *message = engine.run(call);
  if (call.failure)
    std::rethrow_exception(call.failure);
  if (message)
    throw Error(PLIANT_ERROR_INPUT, engine.describe() + ", cannot run on these inputs: " + message);
  if (std::ranges::count(call.made, false) != 0)
    throw Error(PLIANT_ERROR_INTERNAL, engine.describe() + " did not make every output");
}

} // namespace pliant::runtime
