#include "compiler/driver/DeviceCode.h"

#include "compiler/backend/gpu/Variants.h"
#include "compiler/backend/gpu/emit/Kernel.h"
#include "compiler/backend/gpu/libraries/Libraries.h"
#include "compiler/backend/gpu/libraries/Nvrtc.h"
#include "compiler/codegen/TemporaryFolder.h"
#include "compiler/driver/Pipeline.h"
#include "compiler/engine/Encoder.h"
#include "compiler/support/CText.h"
#include "compiler/support/Error.h"

#include <future>

namespace pliant {
namespace {

using mlir::func::FuncOp;

std::unique_ptr<format::Blob> store(format::ArtifactWriter &writer, const std::string &bytes) {
  return std::make_unique<format::Blob>(writer.append(std::as_bytes(std::span(bytes))));
}

struct Module {
  Device device;
  bool isFallback; ///< For huge tensors. A device compiles a module when it first needs it, so these are kept apart.
  std::string source;
};

uint32_t addTo(std::vector<Module> &modules, Device device, bool isFallback, StringRef source) {
  auto found = llvm::find_if(
      modules, [&](const Module &each) { return each.device == device && each.isFallback == isFallback; });
  if (found == modules.end())
    found = modules.insert(found, {device, isFallback, gpu::preludeFor(device)});
  found->source += "\n" + source.str();
  return found - modules.begin();
}

/// The compiler's own enums have the values of the artifact's.
template <typename Stored>
constexpr Stored asStored(auto value) {
  return static_cast<Stored>(value);
}
static_assert(asStored<format::Formula>(LibraryFormula::Attention) == format::Formula::MAX &&
              asStored<format::Activation>(Activation::TanhGelu) == format::Activation::MAX &&
              asStored<format::Role>(Role::ResultStarts) == format::Role::MAX);

std::unique_ptr<format::LibraryCallT> describeCall(const gpu::LibraryCall &call, int64_t algorithm) {
  auto stored = std::make_unique<format::LibraryCallT>();
  stored->formula = asStored<format::Formula>(call.form.formula);
  for (const LibraryTensor &tensor : call.form.tensors)
    stored->tensors.emplace_back(asStored<format::Role>(tensor.role),
                                 storedType(formatElement(elementOf(tensor.base)), typeOf(tensor.base)));
  stored->activation = asStored<format::Activation>(call.form.activation);
  stored->scale = static_cast<float>(call.form.scale);
  stored->allows_tf32 = call.allowsTf32;
  stored->algorithm = algorithm;
  return stored;
}

void dumpCuda(const std::string &stem, const std::string &source, const CudaCode &code) {
  format::writeFile(stem + ".cu", source);
  format::writeFile(stem + ".ptx", code.ptx.substr(0, code.ptx.find('\0')));
  format::writeFile(stem + ".cubin", code.cubin);
  format::writeFile(stem + ".log", code.report);
}

void describeVariants(FuncOp function, std::vector<Module> &modules, format::ModelT &model) {
  SmallVector<host::VariantOp> ops = variantOpsOf(function);
  for (auto [number, variant] : llvm::enumerate(launchablesOf(function, ""))) {
    TranslationInfo info = ops[number].getInfo().translation;
    auto &kernel = *model.device_kernels.emplace_back(std::make_unique<format::DeviceKernelT>());
    kernel.device = storedDevice(deviceOf(function));
    kernel.name = gpu::entryInText(variant.entry);
    kernel.buffers = variant.buffers.size();
    kernel.sizes = variant.sizes.size();
    if (auto device = function->getAttrOfType<mlir::StringAttr>(kMeasuredOnAttr); device && ops[number].getTuned())
      kernel.measured_on = device.str();
    if (formOf(info.generator).isLibrary()) {
      kernel.routine = format::Routine::Described;
      kernel.call = describeCall(*gpu::findLibraryCall(function), ops[number].getInfo().lowering.algorithm);
      kernel.stand_in = gpu::hasStandIn(ops[number], ops.back()) ? ops.size() - 1 - number : 0;
      continue;
    }
    kernel.code = addTo(modules, deviceOf(function), info.indexBits == 64 && number > 0, variant.source);
    kernel.threads = info.workgroupSize;
    kernel.phases = variant.phases;
    kernel.divisible = true;
    for (Operation *site : faultSites(function))
      kernel.faults.push_back(describeNode(site->getLoc()));
  }
}

std::unique_ptr<format::EnginePortT> describePort(mlir::Attribute name, Type type) {
  auto tensor = cast<graph::TensorType>(type);
  auto port = std::make_unique<format::EnginePortT>();
  port->name = cast<mlir::StringAttr>(name).str();
  port->type = storedType(formatElement(tensor.getElementType()), tensor);
  port->rank = tensor.getRank();
  return port;
}

/// An engine is built only when the artifact is loaded, where there is no compiler. So the cluster is also compiled
/// now, for the targets that run the rest of the model, which choose the types that its precision means to them.
std::unique_ptr<format::Blob> storeStandIn(mlir::ModuleOp module, FuncOp function, format::ArtifactWriter &writer) try {
  TemporaryFolder folder;
  std::filesystem::path source = folder.write("cluster.onnx", encodeCluster(function, Precision::F32)),
                        artifact = folder.pathOf("cluster.pliant");
  CompileOptions options;
  if (!function->hasAttr(kOwnPrecisionAttr))
    options.edit<DeviceOptions>().precision = precisionOf(function);
  Texts &targets = options.edit<DeviceOptions>().targets;
  llvm::append_range(targets, llvm::map_range(targetsOf(module), std::mem_fn(&StringRef::str)));
  llvm::append_range(targets, llvm::map_range(acceleratorsOf(module), std::mem_fn(&AcceleratorTarget::name)));
  const Task &task = registry().plainTask("onnx-to-executable");
  Task::Module cluster = task.read(*module.getContext(), source, options);
  for (Texts stages = task.stages(); const std::string &stage : llvm::drop_begin(stages))
    task.runStage(stage, cluster.get(), options);
  task.write(task, cluster.get(), artifact, options);
  return store(writer, folder.read("cluster.pliant"));
} catch (const CompileError &) {
  return nullptr; // Such as for ranks that only the engine can work out. It may well take the cluster.
}

Texts settingsFor(const TensorRtOptions &options) {
  if (options.level < 0 || options.level > 5 || options.workspaceBytes < 0)
    throw CompileError("--tensorrt-level goes from 0 to 5, and --tensorrt-workspace cannot be negative");
  return {"level=" + printValue(options.level), "workspace=" + printValue(options.workspaceBytes),
          "tf32=" + printValue(options.allowsTf32)};
}

} // namespace

void writeDeviceKernels(mlir::ModuleOp source, format::ArtifactWriter &writer, format::ModelT &model,
                        const std::filesystem::path &dumpDir) {
  std::vector<Module> modules;
  for (FuncOp function : outlinedFunctions(source))
    if (deviceOf(function) != Device::Cpu)
      describeVariants(function, modules, model);

  std::vector<AcceleratorTarget> targets = acceleratorsOf(source);
  std::vector<std::future<CudaCode>> compiled(modules.size());
  for (auto [module, code] : llvm::zip(modules, compiled))
    if (auto target = std::ranges::find(targets, module.device, &AcceleratorTarget::device); target == targets.end())
      throw CompileError("the IR has kernels for " + printValue(module.device) + ", but names no target for it");
    else if (module.device == Device::Cuda)
      code = std::async(std::launch::async, compileCuda, module.source, target->architecture());
  for (auto [module, code] : llvm::zip(modules, compiled)) {
    auto &stored = *model.device_modules.emplace_back(std::make_unique<format::DeviceModuleT>());
    // Text keeps its terminator, which PTX has already.
    CudaCode forms = code.valid() ? code.get() : CudaCode{"", module.source + '\0'};
    stored.device = storedDevice(module.device);
    stored.binary = store(writer, forms.cubin);
    stored.text = store(writer, forms.ptx);
    stored.cuda_version = forms.version;
    if (module.device == Device::Cuda && !dumpDir.empty())
      dumpCuda(dumpDir / ("cuda_" + std::to_string(model.device_modules.size() - 1)), module.source, forms);
  }
}

void writeEngines(mlir::ModuleOp module, const CompileOptions &options, format::ArtifactWriter &writer,
                  format::ModelT &model) {
  for (FuncOp cluster : clustersOf(module)) {
    std::string onnx = encodeCluster(cluster, precisionOf(cluster));
    if (const std::filesystem::path &folder = options.get<DebugOptions>().dumpDir; !folder.empty())
      format::writeFile(folder / (cWord(cluster.getName()) + ".onnx"), onnx);
    auto &engine = *model.engines.emplace_back(std::make_unique<format::EngineT>());
    engine.name = cluster.getName().str();
    engine.backend = printValue(engineOf(cluster));
    engine.device = storedDevice(deviceOf(engineOf(cluster)));
    engine.onnx = store(writer, onnx);
    if (engineOf(cluster) == Engine::TensorRt) {
      engine.settings = settingsFor(options.get<TensorRtOptions>());
      engine.stand_in = storeStandIn(module, cluster, writer);
    }
    for (auto [number, type] : llvm::enumerate(cluster.getArgumentTypes())) {
      auto &port = *engine.inputs.emplace_back(describePort(cluster.getArgAttr(number, kPortNameAttr), type));
      port.host_tensor = cluster.getArgAttr(number, kHostTensorAttr) != nullptr;
      Bounds bounds = Bounds::of(cluster, number);
      for (auto [least, typical, most] : llvm::zip(bounds.least, bounds.typical, bounds.most))
        port.bounds.emplace_back(least, typical, most);
    }
    for (auto [number, type] : llvm::enumerate(cluster.getResultTypes()))
      engine.outputs.push_back(describePort(cluster.getResultAttr(number, kPortNameAttr), type));
  }
}

} // namespace pliant
