// ONNX Runtime on the CPU as an engine, which runs the whole offload path on any machine.
//
// Its C API is a table of functions, to which entries are only ever appended. Its Python package has the library but
// not the header, so the entries are named here by their positions. Objects are pointers, and enums ints.
#include "runtime/engines/Plugin.h"
#include "runtime/format/SharedLibrary.h"

#include <memory>
#include <vector>

namespace pliant::engines {
namespace {

enum Entry {
  GetErrorMessage = 2,
  CreateEnv = 3,
  DisableTelemetryEvents = 6,
  CreateSessionFromArray = 8,
  Run = 9,
  CreateSessionOptions = 10,
  DisableMemPattern = 17,
  DisableCpuMemArena = 19,
  SetIntraOpNumThreads = 24,
  CreateTensorWithDataAsOrtValue = 49,
  GetTensorMutableData = 51,
  GetDimensionsCount = 61,
  GetDimensions = 62,
  GetTensorTypeAndShape = 65,
  CreateCpuMemoryInfo = 69,
  ReleaseStatus = 93,
  ReleaseMemoryInfo = 94,
  ReleaseSession = 95,
  ReleaseValue = 96,
  ReleaseTensorTypeAndShapeInfo = 99,
  ReleaseSessionOptions = 100,
  AddSessionConfigEntry = 130,
};

void *const *openTable() try {
  // Every later release serves this version of the table too.
  constexpr uint32_t kVersion = 17;
  using GetApi = void *const *(uint32_t);
  if (void *const *table =
          (*format::SharedLibrary({"libonnxruntime.so.1"}).get<GetApi *const *()>("OrtGetApiBase")())(kVersion))
    return table;
  throw std::runtime_error("ONNX Runtime is older than 1.17");
} catch (const format::LibraryError &error) {
  throw std::runtime_error(std::string("ONNX Runtime is not installed: ") + error.what());
}

/// The arguments must have exactly the sizes that the header gives them.
template <typename Result, typename... Arguments>
Result invoke(Entry entry, Arguments... arguments) {
  static void *const *const table = openTable();
  return reinterpret_cast<Result (*)(Arguments...)>(table[entry])(arguments...);
}

using Owned = std::shared_ptr<void>;

Owned own(void *object, Entry release) {
  return {object, [release](void *each) { invoke<void>(release, each); }};
}

void call(Entry entry, auto... arguments) {
  if (void *status = invoke<void *>(entry, arguments...)) {
    const Owned owner = own(status, ReleaseStatus);
    throw std::runtime_error(invoke<const char *>(GetErrorMessage, status));
  }
}

/// For an entry whose last parameter receives a new object.
Owned make(Entry entry, Entry release, auto... arguments) {
  void *made = nullptr;
  call(entry, arguments..., &made);
  return own(made, release);
}

/// Never released, since it must outlive every session.
void *environment() {
  static void *const shared = [] {
    constexpr int kOnlyFatalMessages = 4;
    void *made = nullptr;
    call(CreateEnv, kOnlyFatalMessages, "pliant", &made);
    call(DisableTelemetryEvents, made);
    return made;
  }();
  return shared;
}

class Session {
public:
  explicit Session(const pliant_engine_cluster &cluster) : cluster(cluster) {
    void *shared = environment();
    const Owned options = make(CreateSessionOptions, ReleaseSessionOptions);
    call(SetIntraOpNumThreads, options.get(), static_cast<int>(cluster.threads));
    // Its threads take turns with Pliant's, and with those of other clusters.
    call(AddSessionConfigEntry, options.get(), "session.intra_op.allow_spinning", "0");
    // It would keep a plan for every shape that it meets, and the memory of its largest run.
    call(DisableMemPattern, options.get());
    call(DisableCpuMemArena, options.get());
    session = make(CreateSessionFromArray, ReleaseSession, shared, cluster.onnx, cluster.onnx_bytes, options.get());
    memory = make(CreateCpuMemoryInfo, ReleaseMemoryInfo, 0, 0);
    for (size_t i = 0; i < cluster.input_count; ++i)
      inputNames.push_back(cluster.inputs[i]->name);
    for (size_t i = 0; i < cluster.output_count; ++i)
      outputNames.push_back(cluster.outputs[i]->name);
  }

  void run(const pliant_engine_call &given) const {
    std::vector<Owned> owners;
    std::vector<void *> inputs(inputNames.size()), outputs(outputNames.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const pliant_engine_port &port = *cluster.inputs[i];
      const int64_t *shape = given.input_shapes[i];
      inputs[i] = owners
                      .emplace_back(make(CreateTensorWithDataAsOrtValue, ReleaseValue, memory.get(), given.inputs[i],
                                         bytesOf(port, shape), shape, port.rank, static_cast<int>(port.type)))
                      .get();
    }
    call(Run, session.get(), static_cast<void *>(nullptr), inputNames.data(), inputs.data(), inputs.size(),
         outputNames.data(), outputs.size(), outputs.data());
    for (void *output : outputs)
      owners.push_back(own(output, ReleaseValue));
    for (size_t i = 0; i < outputs.size(); ++i)
      deliver(given, i, outputs[i]);
  }

private:
  void deliver(const pliant_engine_call &given, size_t index, void *tensor) const {
    const pliant_engine_port &port = *cluster.outputs[index];
    const Owned type = make(GetTensorTypeAndShape, ReleaseTensorTypeAndShapeInfo, tensor);
    size_t rank = 0;
    call(GetDimensionsCount, type.get(), &rank);
    if (rank != port.rank)
      throw std::runtime_error(std::string("it gave '") + port.name + "' the wrong rank");
    std::vector<int64_t> shape(rank);
    call(GetDimensions, type.get(), shape.data(), rank);
    void *data = nullptr;
    call(GetTensorMutableData, tensor, &data);
    granted(
        given.copy(&given, granted(given.output(&given, index, shape.data())), data, bytesOf(port, shape.data()), 1));
  }

  const pliant_engine_cluster &cluster;
  Owned session, memory;
  std::vector<const char *> inputNames, outputNames;
};

} // namespace
} // namespace pliant::engines

const pliant_engine_functions *pliant_engine() { return &pliant::engines::kFunctions<pliant::engines::Session>; }
