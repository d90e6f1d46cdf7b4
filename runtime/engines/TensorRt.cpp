// TensorRT as an engine. It is built against TensorRT's headers, and opens the libraries of their major version.
#include "runtime/engines/EngineCache.h"
#include "runtime/engines/Plugin.h"
#include "runtime/format/SharedLibrary.h"

#include <NvInfer.h>
#include <NvOnnxParser.h>

static_assert(NV_TENSORRT_VERSION >= 101100, "the plug-in needs the headers of TensorRT 10.11 or later");

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <utility>

namespace pliant::engines {
namespace {

namespace trt = nvinfer1;

/// Keeps each thread's errors for the message of the call that failed.
class Logger : public trt::ILogger {
public:
  void log(Severity severity, const char *message) noexcept override {
    if (severity <= Severity::kERROR)
      errors += std::string("\n") + message;
  }

  static inline thread_local std::string errors;
};

Logger &logger() {
  static Logger &one = *new Logger;
  return one;
}

template <typename Failure = std::runtime_error, typename Result>
Result require(Result result, const std::string &action) {
  if (!result)
    throw Failure("TensorRT cannot " + action + std::exchange(Logger::errors, ""));
  return result;
}

template <typename Object>
std::unique_ptr<Object> own(void *object, const std::string &action) {
  return std::unique_ptr<Object>(static_cast<Object *>(require(object, action)));
}

format::SharedLibrary open(const std::string &stem) try {
  return format::SharedLibrary({stem + ".so." + std::to_string(NV_TENSORRT_MAJOR)});
} catch (const format::LibraryError &error) {
  throw std::runtime_error(std::string("TensorRT is not installed: ") + error.what());
}

trt::Dims dimsOf(std::span<const int64_t> sizes) {
  trt::Dims dims{static_cast<int32_t>(sizes.size())};
  std::ranges::copy(sizes.first(std::min<size_t>(sizes.size(), trt::Dims::MAX_DIMS)), dims.d);
  return dims;
}

std::string settingOf(const pliant_engine_cluster &cluster, const std::string &name) {
  for (const char *const *setting = cluster.settings; *setting; ++setting)
    if (std::string_view(*setting).starts_with(name + "="))
      return *setting + name.size() + 1;
  throw std::runtime_error("the cluster has no setting '" + name + "'");
}

void addBounds(trt::IOptimizationProfile &profile, const pliant_engine_port &port, const trt::ITensor &tensor) {
  // TensorRT may find that a host tensor decides no shape, and then wants no bounds on its values.
  if (port.bound_count == 0 || (port.host_tensor && !tensor.isShapeTensor()))
    return;
  for (const auto &[which, field] : {std::pair(trt::OptProfileSelector::kMIN, &pliant_engine_bounds::least),
                                     std::pair(trt::OptProfileSelector::kOPT, &pliant_engine_bounds::typical),
                                     std::pair(trt::OptProfileSelector::kMAX, &pliant_engine_bounds::most)}) {
    std::vector<int64_t> values;
    for (const pliant_engine_bounds &bounds : std::span(port.bounds, port.bound_count))
      values.push_back(bounds.*field);
    require<Refusal>(port.host_tensor ? profile.setShapeValuesV2(port.name, which, values.data(),
                                                                 static_cast<int32_t>(values.size()))
                                      : profile.setDimensions(port.name, which, dimsOf(values)),
                     std::string("take the bounds of '") + port.name + "'");
  }
}

std::unique_ptr<trt::IHostMemory> build(const format::SharedLibrary &library, const pliant_engine_cluster &cluster) {
  const auto builder = own<trt::IBuilder>(
      library.get<decltype(createInferBuilder_INTERNAL)>("createInferBuilder_INTERNAL")(&logger(), NV_TENSORRT_VERSION),
      "start");
  // From version 11 on every network keeps its types, and the flag for that is deprecated.
#if NV_TENSORRT_MAJOR < 11
  constexpr uint32_t kFlags = 1U << static_cast<uint32_t>(trt::NetworkDefinitionCreationFlag::kSTRONGLY_TYPED);
#else
  constexpr uint32_t kFlags = 0;
#endif
  const auto network = own<trt::INetworkDefinition>(builder->createNetworkV2(kFlags), "make a network");
  const auto parser =
      own<nvonnxparser::IParser>(open("libnvonnxparser")
                                     .get<decltype(createNvOnnxParser_INTERNAL)>("createNvOnnxParser_INTERNAL")(
                                         network.get(), &logger(), NV_ONNX_PARSER_VERSION),
                                 "make a parser");
  require<Refusal>(parser->parse(cluster.onnx, cluster.onnx_bytes), "read the cluster");

  const auto config = own<trt::IBuilderConfig>(builder->createBuilderConfig(), "make a configuration");
  config->setBuilderOptimizationLevel(std::stoi(settingOf(cluster, "level")));
  if (const size_t bytes = std::stoull(settingOf(cluster, "workspace")); bytes != 0)
    config->setMemoryPoolLimit(trt::MemoryPoolType::kWORKSPACE, bytes);
  if (settingOf(cluster, "tf32") != "true")
    config->clearFlag(trt::BuilderFlag::kTF32);
  trt::IOptimizationProfile *profile = require(builder->createOptimizationProfile(), "make a profile");
  for (size_t i = 0; i < cluster.input_count; ++i)
    addBounds(*profile, *cluster.inputs[i], *require(network->getInput(static_cast<int32_t>(i)), "find an input"));
  require<Refusal>(config->addOptimizationProfile(profile) >= 0, "take the profile");
  return std::unique_ptr<trt::IHostMemory>(
      require<Refusal>(builder->buildSerializedNetwork(*network, *config), "build the cluster"));
}

/// For an output whose size the data decides: TensorRT asks for room first, and tells the shape afterwards.
struct LateOutput : trt::IOutputAllocator {
  void *reallocateOutputAsync(const char *, void *, uint64_t bytes, uint64_t, cudaStream_t) override {
    return memory = call->scratch(call, bytes);
  }
  void notifyShape(const char *, const trt::Dims &dims) noexcept override { shape = dims; }

  const pliant_engine_call *call = nullptr;
  void *memory = nullptr;
  trt::Dims shape{};
};

/// What one stream runs an engine with.
struct Execution {
  std::vector<LateOutput> late;
  std::unique_ptr<trt::IExecutionContext> context;
};

class TensorRt {
public:
  explicit TensorRt(const pliant_engine_cluster &cluster) : cluster(cluster) {
    const format::SharedLibrary library = open("libnvinfer");
    runtime = own<trt::IRuntime>(library.get<decltype(createInferRuntime_INTERNAL)>("createInferRuntime_INTERNAL")(
                                     &logger(), NV_TENSORRT_VERSION),
                                 "start");
    const EngineCache cache(cluster, std::to_string(library.get<decltype(getInferLibVersion)>("getInferLibVersion")()));
    if (const std::string kept = cache.load(); !kept.empty())
      engine.reset(runtime->deserializeCudaEngine(kept.data(), kept.size()));
    if (engine)
      return;
    Logger::errors.clear();
    const auto built = build(library, cluster);
    engine = own<trt::ICudaEngine>(runtime->deserializeCudaEngine(built->data(), built->size()), "load what it built");
    cache.store({static_cast<const char *>(built->data()), built->size()});
  }

  void run(const pliant_engine_call &call) {
    Execution &execution = executionFor(call.stream);
    trt::IExecutionContext &context = *execution.context;
    for (size_t i = 0; i < cluster.input_count; ++i)
      bindInput(context, call, i);
    std::vector<size_t> pending;
    for (size_t i = 0; i < cluster.output_count; ++i) {
      const char *name = cluster.outputs[i]->name;
      require(engine->getTensorLocation(name) == trt::TensorLocation::kDEVICE,
              std::string("give '") + name + "' on the GPU");
      const trt::Dims shape = context.getTensorShape(name);
      require(std::cmp_equal(shape.nbDims, cluster.outputs[i]->rank),
              std::string("work out the shape of '") + name + "'");
      const bool isLate = std::ranges::count(shape.d, shape.d + shape.nbDims, -1) != 0;
      execution.late[i].call = &call;
      if (isLate)
        pending.push_back(i);
      require(context.setOutputAllocator(name, isLate ? &execution.late[i] : nullptr) &&
                  context.setOutputTensorAddress(name, isLate ? nullptr : granted(call.output(&call, i, shape.d))),
              std::string("take the output '") + name + "'");
    }
    // With Pliant's memory, and not TensorRT's own, a context is small, and a run counts towards the memory limit.
    const auto bytes = static_cast<int64_t>(context.updateDeviceMemorySizeForShapes());
    context.setDeviceMemoryV2(granted(call.scratch(&call, bytes)), bytes);
    require(context.enqueueV3(static_cast<cudaStream_t>(call.stream)), "run the cluster");
    for (const size_t i : pending) {
      const LateOutput &late = execution.late[i];
      granted(call.copy(&call, granted(call.output(&call, i, late.shape.d)), late.memory,
                        bytesOf(*cluster.outputs[i], late.shape.d), 0));
    }
  }

  void release(void *stream) {
    const std::scoped_lock lock(mutex);
    executions.erase(stream);
  }

private:
  /// A context may be in use until its stream is done, so each stream has its own.
  Execution &executionFor(void *stream) {
    const std::scoped_lock lock(mutex);
    Execution &execution = executions[stream];
    if (!execution.context)
      execution = {std::vector<LateOutput>(cluster.output_count),
                   own<trt::IExecutionContext>(
                       engine->createExecutionContext(trt::ExecutionContextAllocationStrategy::kUSER_MANAGED),
                       "make a context")};
    return execution;
  }

  void bindInput(trt::IExecutionContext &context, const pliant_engine_call &call, size_t index) const {
    const pliant_engine_port &port = *cluster.inputs[index];
    const bool isWantedOnHost = engine->getTensorLocation(port.name) == trt::TensorLocation::kHOST;
    require(port.host_tensor || !isWantedOnHost, std::string("read '") + port.name + "' on the GPU");
    const void *data = call.inputs[index];
    if (port.host_tensor && !isWantedOnHost) {
      const size_t bytes = bytesOf(port, call.input_shapes[index]);
      void *copy = granted(call.scratch(&call, bytes));
      granted(call.copy(&call, copy, std::exchange(data, copy), bytes, 1));
    }
    require(context.setInputShape(port.name, dimsOf({call.input_shapes[index], port.rank})) &&
                context.setInputTensorAddress(port.name, data),
            std::string("take the input '") + port.name + "'");
  }

  const pliant_engine_cluster &cluster;
  std::unique_ptr<trt::IRuntime> runtime;
  std::unique_ptr<trt::ICudaEngine> engine;
  std::mutex mutex;
  std::map<void *, Execution> executions;
};

} // namespace
} // namespace pliant::engines

const pliant_engine_functions *pliant_engine() { return &pliant::engines::kFunctions<pliant::engines::TensorRt>; }
