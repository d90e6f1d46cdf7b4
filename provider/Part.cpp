#include "provider/Part.h"

#include "provider/Termination.h"
#include "runtime/core/Tensor.h"

#include <cstring>

namespace pliant::provider {
namespace {

using namespace ort;

std::optional<size_t> placeOf(const std::string &name, std::span<const OrtValueInfo *const> values) {
  for (size_t place = 0; place < values.size(); ++place)
    if (values[place] && askText(GetValueInfoName, values[place]) == name)
      return place;
  return std::nullopt;
}

void requireSameTypes(std::span<const pliant_port> ports, std::span<const std::string> names, const Graph &graph) {
  if (ports.size() != names.size())
    throw Failure("a node and its artifact differ in their numbers of inputs or outputs", OrtErrorCode::InvalidGraph);
  for (size_t i = 0; i < ports.size(); ++i)
    if (const auto value = graph.values.find(names[i]);
        value == graph.values.end() || static_cast<int>(value->second.type) != static_cast<int>(ports[i].type))
      throw Failure("Pliant takes '" + names[i] + "' to hold " + pliant_type_name(ports[i].type) +
                        ", and ONNX Runtime does not",
                    OrtErrorCode::InvalidGraph);
}

/// ONNX Runtime lets a vector of one element be fed for a scalar, and computes with that shape. This says whether the
/// results are the same.
bool isAlwaysStretched(const Value &scalar) {
  constexpr std::array kElementwise = {"Add",  "And",         "Div", "Equal", "Greater", "GreaterOrEqual",
                                       "Less", "LessOrEqual", "Max", "Min",   "Mod",     "Mul",
                                       "Or",   "Pow",         "Sub", "Where"};
  return std::ranges::all_of(scalar.readers, [&](const Node *reader) {
    return std::ranges::count(kElementwise, reader->type) != 0 &&
           std::ranges::any_of(reader->read, [](const Value *other) { return other->shape && !other->shape->empty(); });
  });
}

bool overlap(std::string_view a, std::string_view b) { return a.begin() < b.end() && b.begin() < a.end(); }

/// One loop on the session's pool, in which one thread does the job while the others are the model's guests.
class Gathering {
public:
  Gathering(runtime::ThreadPool &pool, std::function<void()> job) : pool(pool), job(std::move(job)) {}

  void hold(const OrtKernelContext *context) {
    const auto arrive = [](void *self, size_t) { static_cast<Gathering *>(self)->arrive(); };
    check(KernelContext_ParallelFor(context, arrive, pool.size(), 0, this));
    if (failure)
      std::rethrow_exception(failure);
  }

private:
  void arrive() noexcept {
    if (isOver)
      return;
    if (std::this_thread::get_id() != caller)
      awaitCaller();
    if (hasBegun.exchange(true))
      return pool.visit(isOver);
    try {
      job();
    } catch (...) {
      failure = std::current_exception();
    }
    pool.dismiss(isOver);
  }

  /// The caller has the inputs in its cache, so the job is best left to it. But the pool may give it no turn at all.
  void awaitCaller() const {
    const auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(100);
    while (!hasBegun && std::chrono::steady_clock::now() < end) {
    }
  }

  runtime::ThreadPool &pool;
  const std::function<void()> job;
  const std::thread::id caller = std::this_thread::get_id();
  std::exception_ptr failure;
  /// Guests keep reading these, so they lie apart from the rest of the caller's stack.
  alignas(runtime::kFalseSharingBytes) std::atomic<bool> hasBegun = false;
  std::atomic<bool> isOver = false;
};

} // namespace

Part::Part(std::shared_ptr<const runtime::Artifact> artifact, const PortNames &names, const Graph &graph,
           const OrtNode *fused)
    : model(std::move(artifact), {}, runtime::Workers::Guests) {
  requireSameTypes(model.ports().inputs, names.inputs, graph);
  requireSameTypes(model.ports().outputs, names.outputs, graph);
  const auto inputs = askAll<const OrtValueInfo *>(Node_GetNumInputs, Node_GetInputs, fused);
  const auto outputs = askAll<const OrtValueInfo *>(Node_GetNumOutputs, Node_GetOutputs, fused);
  for (const std::string &name : names.inputs) {
    const std::optional<size_t> place = placeOf(name, inputs);
    if (!place)
      throw Failure("ONNX Runtime does not give '" + name + "' to the part that reads it");
    takesVectorOfOne.push_back(model.ports().inputs[inputPlaces.size()].shape.empty() &&
                               isAlwaysStretched(graph.values.at(name)));
    inputPlaces.push_back(*place);
  }
  for (const std::string &name : names.outputs)
    outputPlaces.push_back(placeOf(name, outputs));

  CreateState = [](OrtNodeComputeInfo *self, OrtNodeComputeContext *, void **state) -> OrtStatus * {
    *state = self;
    return nullptr;
  };
  Compute = [](OrtNodeComputeInfo *self, void *, OrtKernelContext *context) {
    return guarded([&] { static_cast<Part *>(self)->compute(context); });
  };
  ReleaseState = [](OrtNodeComputeInfo *, void *) {};
}

void Part::compute(OrtKernelContext *context) {
  std::vector<pliant_input> inputs;
  std::vector<std::string_view> inputBytes;
  inputs.reserve(inputPlaces.size());
  inputBytes.reserve(inputPlaces.size());
  size_t bytes = 0;
  for (const size_t place : inputPlaces) {
    const TensorView tensor(ask<const OrtValue *>(KernelContext_GetInput, context, place));
    const pliant_port &port = model.ports().inputs[inputs.size()];
    const bool isScalar = takesVectorOfOne[inputs.size()] && tensor.shape.size() == 1 && tensor.shape[0] == 1;
    inputs.push_back({port.name, static_cast<pliant_type>(tensor.type), isScalar ? 0 : tensor.shape.size(),
                      tensor.shape.data(), std::as_bytes(std::span(tensor.bytes)).data()});
    inputBytes.push_back(tensor.bytes);
    bytes += tensor.bytes.size();
  }

  const auto job = [&, flag = terminationFlag()] { run(context, inputs, inputBytes, flag); };
  runtime::ThreadPool &pool = model.threadPool();
  const uint64_t callsBefore = pool.callsForGuests();
  if (bytes < aloneBelow && bytes < sharedFrom)
    job();
  else
    Gathering(pool, std::cref(job)).hold(context);
  // Concurrent runs may overwrite each other here, which costs only speed.
  if (const bool wasShared = pool.callsForGuests() != callsBefore; wasShared && bytes < sharedFrom)
    sharedFrom = bytes;
  else if (!wasShared && bytes >= aloneBelow)
    aloneBelow = bytes + 1;
}

void Part::run(OrtKernelContext *context, std::span<const pliant_input> inputs,
               std::span<const std::string_view> inputBytes, void *terminationFlag) {
  const runtime::Signature &ports = model.ports();
  // A binding may give an output the memory of an input, which must then stay as it is until the end.
  std::vector<std::pair<size_t, char *>> copiedLater;
  const auto placeOutput = [&](size_t output, std::span<const int64_t> shape, size_t bytes) -> void * {
    const std::optional<size_t> place = outputPlaces[output];
    if (!place)
      return nullptr;
    auto *value = ask<OrtValue *>(KernelContext_GetOutput, context, *place, shape.data(), shape.size());
    if (!value || ask<size_t>(GetTensorSizeInBytes, value) != bytes)
      throw Failure("ONNX Runtime has no memory of the right size for '" + std::string(ports.outputs[output].name) +
                    "'");
    auto *data = static_cast<char *>(ask<void *>(GetTensorMutableData, value));
    if (std::ranges::none_of(inputBytes, [&](std::string_view input) { return overlap(input, {data, bytes}); }))
      return data;
    copiedLater.emplace_back(output, data);
    return nullptr;
  };

  const runtime::OutputPlacer placer = std::cref(placeOutput);
  std::vector<pliant_tensor *> outputs(outputPlaces.size());
  const runtime::RunArguments call{.inputs = inputs, .outputs = outputs, .placer = &placer};
  model.run({&call, 1}, {.context = terminationFlag, .is_cancelled = terminationFlag ? isTerminated : nullptr});
  for (const auto &[output, data] : copiedLater)
    std::memcpy(data, outputs[output]->data.data(), outputs[output]->data.size());
  call.dropOutputs();
}

} // namespace pliant::provider
