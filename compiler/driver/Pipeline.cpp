#include "compiler/driver/Pipeline.h"

#include "compiler/analysis/Needs.h"
#include "compiler/backend/Passes.h"
#include "compiler/backend/SharedWeights.h"
#include "compiler/codegen/TemporaryFolder.h"
#include "compiler/driver/Artifact.h"
#include "compiler/driver/Exporting.h"
#include "compiler/driver/Legality.h"
#include "compiler/engine/Outline.h"
#include "compiler/engine/Profile.h"
#include "compiler/host/Memory.h"
#include "compiler/import/Import.h"
#include "compiler/import/stablehlo/Import.h"
#include "compiler/ir/Variants.h"
#include "compiler/optimize/Attention.h"
#include "compiler/optimize/KeyRanges.h"
#include "compiler/optimize/Simplify.h"
#include "compiler/optimize/UnreadRows.h"
#include "compiler/optimize/padding/Padding.h"
#include "compiler/plan/ByteProducts.h"
#include "compiler/plan/CodedWeights.h"
#include "compiler/plan/Concats.h"
#include "compiler/plan/DeviceCodes.h"
#include "compiler/plan/Fusion.h"
#include "compiler/plan/HalfCasts.h"
#include "compiler/plan/HalfStorage.h"
#include "compiler/plan/Halves.h"
#include "compiler/plan/Layout.h"
#include "compiler/plan/Libraries.h"
#include "compiler/plan/Pages.h"
#include "compiler/plan/Placement.h"
#include "compiler/plan/PlainConvolutions.h"
#include "compiler/plan/Projections.h"
#include "compiler/plan/Requantize.h"
#include "compiler/plan/Sharing.h"
#include "compiler/plan/Transfers.h"
#include "compiler/quantize/Quantize.h"
#include "compiler/rewrite/Encodings.h"
#include "compiler/rewrite/Pins.h"
#include "compiler/support/Error.h"
#include "compiler/tuning/Apply.h"
#include "compiler/tuning/PaddedSignatures.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"

namespace pliant {
namespace {

namespace fs = std::filesystem;

template <void (*Run)(mlir::ModuleOp)>
void plain(mlir::ModuleOp module, const CompileOptions &) {
  Run(module);
}

void configure(mlir::ModuleOp module, const CompileOptions &options) {
  const Texts &targets = options.get<DeviceOptions>().targets;
  configureKernels(module, targetsFor(module, targets), findAccelerators(targets));
}

void tune(mlir::ModuleOp module, const CompileOptions &options) {
  applyTuning(module, options.get<TuningOptions>().file);
}

void halve(mlir::ModuleOp module, const CompileOptions &options) {
  halveWeights(module, options.get<DeviceOptions>().precision);
}

void prepare(mlir::ModuleOp module, const CompileOptions &options) {
  prepareLibraries(module, options.get<DeviceOptions>().precision);
}

void fuseOps(mlir::ModuleOp module, const CompileOptions &options) {
  fuse(module, options.get<DeviceOptions>().precision);
}

void store(mlir::ModuleOp module, const CompileOptions &options) {
  storeInHalves(module, options.get<DeviceOptions>().precision);
}

void page(mlir::ModuleOp module, const CompileOptions &options) {
  pageCaches(module, options.get<DeviceOptions>().precision);
}

void pin(mlir::ModuleOp module, const CompileOptions &options) { pinNodes(module, options.get<DeviceOptions>()); }

void zero(mlir::ModuleOp module, const CompileOptions &options) {
  if (options.get<DeviceOptions>().padding == Padding::Zero)
    zeroPadding(module);
}

/// Runs the steps that follow this one, to the end of a stage.
void runAfter(StringRef step, StringRef lastStage, mlir::ModuleOp module, const CompileOptions &options);

/// Engines ignore key ranges, and are built for sizes that the inputs give, so they keep their padding.
void skip(mlir::ModuleOp module, const CompileOptions &options) {
  const auto &devices = options.get<DeviceOptions>();
  if (devices.padding == Padding::Keep || devices.offload != Engine::None)
    return;
  Task::Module padded = options.get<TuningOptions>().file.empty() ? nullptr : module.clone();
  if (skipPadding(module) && padded) {
    runAfter("skip-padding", "plan", *padded, options);
    notePaddedSignatures(module, *padded);
  }
}

void findRanges(mlir::ModuleOp module, const CompileOptions &options) {
  findKeyRanges(module, options.get<DeviceOptions>().padding == Padding::Keep ? SoftMasks::None : SoftMasks::Stated);
}

void quantizeWeights(mlir::ModuleOp module, const CompileOptions &options) {
  quantizeLayers(module, options, [&](mlir::ModuleOp probe, bool isExact) {
    CompileOptions own;
    own.edit<DeviceOptions>().precision = isExact ? Precision::F32 : options.get<DeviceOptions>().precision;
    runAfter("quantize", "host", probe, own);
    const TemporaryFolder folder;
    writeArtifact(HostInterface(probe), folder.pathOf("probe.pliant"), {}, own);
    return quantize::sampleRunner.load(folder.pathOf("probe.pliant"));
  });
}

void offload(mlir::ModuleOp module, const CompileOptions &options) {
  outlineEngines(module, options.get<DeviceOptions>().offload, options, /*alwaysAllocates=*/false);
}

/// Hand-written IR need not name its ports, or carry the ranges of its sizes.
void prepareForTensorRt(mlir::ModuleOp module, const CompileOptions &options) {
  mlir::func::FuncOp main = mainOf(module);
  mlir::Builder b(module);
  for (mlir::BlockArgument argument : main.getArguments())
    main.setArgAttr(argument.getArgNumber(), kPortNameAttr, b.getStringAttr(sourceNameOf(argument)));
  for (unsigned number = 0; number < main.getNumResults(); ++number)
    if (!main.getResultAttr(number, kPortNameAttr))
      main.setResultAttr(number, kPortNameAttr, b.getStringAttr("result" + std::to_string(number)));
  applyPromises(module, options.get<ShapeOptions>());
}

/// TensorRT, unless another engine is to stand in for it.
void offloadAllocating(mlir::ModuleOp module, const CompileOptions &options) {
  Engine engine = options.get<DeviceOptions>().offload;
  outlineEngines(module, engine == Engine::None ? Engine::TensorRt : engine, options,
                 /*alwaysAllocates=*/true);
}

/// All that happens between import and the artifact, in order.
const std::vector<Step> kSteps = {
    {"optimize", "expand-decodes", "Spell out as maps each decode that is not of weights", plain<expandDecodes>},
    {"optimize", "pin-nodes", "Note which device each node is to run on", pin},
    {"optimize", "simplify", "Fold constants, merge views and drop what is redundant", plain<simplify>},
    {"optimize", "recognize-attention", "Find products of a softmax with values", plain<recognizeAttention>},
    {"optimize", "zero-padding", "Make outputs 0 where the mask hides them, if --padding asks for it", zero},
    // The queries must lose their unread rows while their matmul is still their own.
    {"optimize", "skip-unread-rows", "Compute only the slice of a value that is read", plain<skipUnreadRows>},
    {"optimize", "skip-padding", "Compute only the positions on which an output depends", skip},
    {"optimize", "find-key-ranges", "Work out from each mask which keys a query sees", findRanges},
    // IR that is resumed here may come with other options.
    {"plan", "pin-nodes", "", pin},
    {"plan", "merge-projections", "Make one matmul of Q, K and V, and of gate and up", plain<mergeProjections>},
    // Products of bytes are not merged, so this comes after those of floats are.
    {"plan", "quantize", "Make integers of the weights, if --precision asks for it", quantizeWeights},
    {"plan", "outline-engines", "Move the clusters that an engine supports into a tensorrt.module", offload},
    {"plan", "multiply-bytes", "Make products of two quantised operands work on their bytes", plain<multiplyBytes>},
    {"plan", "keep-weights-coded", "Let matmuls read quantised weights as they are", plain<keepWeightsCoded>},
    {"plan", "merge-projections", "", plain<mergeProjections>},
    {"plan", "choose-layouts", "Keep the tensors around convolutions channel-last", plain<chooseLayouts>},
    // Layouts leave transposes that move only axes of size 1, or only constants.
    {"plan", "simplify", "", plain<simplify>},
    {"plan", "fold-requantization", "Gather the scales between sums of bytes and the next bytes",
     plain<foldRequantization>},
    {"plan", "simplify", "", plain<simplify>},
    {"plan", "halve-weights", "Store the CPU's weights in 16 bits, where the model or --precision allows", halve},
    {"plan", "expand-weight-decodes", "Spell out the decodes of weights too", plain<expandWeightDecodes>},
    {"plan", "keep-codes-on-devices", "Have accelerators decode quantised weights as they run",
     plain<keepCodesOnDevices>},
    {"plan", "write-concats-in-place", "Let contractions write the parts of a concat", plain<writeConcatsInPlace>},
    {"plan", "prepare-libraries", "Shape what lies around products as cuBLASLt and cuDNN take it", prepare},
    {"plan", "place", "Give each op a device", plain<placeOps>},
    {"plan", "page-caches", "Let the caches of a state lie in pages", page},
    {"plan", "spell-halves-as-casts", "Give a model's own 16-bit floats their types on accelerators",
     plain<spellHalvesAsCasts>},
    {"plan", "mark-plain-convolutions", "Keep Winograd's method from convolutions whose exact zeros matter",
     plain<markPlainConvolutions>},
    {"plan", "fuse", "Group ops into kernels and outline them", fuseOps},
    // Only what lies between kernels is rounded, so this follows fusion.
    {"plan", "store-in-halves", "Keep accelerators' weights and activations in 16 bits, where that is safe", store},
    {"plan", "decode-in-products", "Spare products of few rows their decoded weights", plain<decodeInProducts>},
    {"plan", "share-kernels", "Make one kernel of those that differ in scalars or offsets", plain<shareKernels>},
    {"plan", "insert-transfers", "Copy values to the devices that read them", plain<insertTransfers>},
    {"configure", "configure-kernels", "Give each kernel a target and a compilation_info", configure},
    {"configure", "apply-tuning", "Put the variants of a tuning file before those", tune},
    // The generators look for the packed parameter, so packing comes first.
    {"kernel", "pack-weights", "Lay weights out as their kernels want them", plain<packWeights>},
    {"kernel", "share-weights", "Store once what branches, or a gather and a matmul, have in common",
     plain<shareWeights>},
    {"kernel", "generate-kernels", "Write each kernel as vector code, or as text for an accelerator",
     plain<generateKernels>},
    {"host", "plan-memory", "Turn calls into launches, and lay out the arenas", plain<planMemory>},
};

void runAfter(StringRef step, StringRef lastStage, mlir::ModuleOp module, const CompileOptions &options) {
  auto end = std::ranges::find(kSteps.rbegin(), kSteps.rend(), lastStage, &Step::stage).base();
  for (auto next = std::next(std::ranges::find(kSteps, step, &Step::name)); next != end; ++next)
    next->run(module, options);
}

template <auto Import>
Task::Module readSource(mlir::MLIRContext &context, const fs::path &path, const CompileOptions &options) {
  const auto &devices = options.get<DeviceOptions>();
  bool places = !devices.pins.empty() || devices.offload != Engine::None || !findAccelerators(devices.targets).empty();
  Task::Module module = Import(context, path, options.get<ShapeOptions>(), places);
  if (failed(mlir::verify(*module)) || !whyIllegalAfter(kImportStage, *module).empty())
    throw InternalError("the IR is invalid after import");
  return module;
}

Task::Module readGraph(mlir::MLIRContext &context, const fs::path &path, const CompileOptions &) {
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  mlir::ScopedDiagnosticHandler collect(&context, [&](mlir::Diagnostic &diagnostic) {
    stream << "\n" << diagnostic.getLocation() << ": " << diagnostic;
  });
  auto module = mlir::parseSourceFile<mlir::ModuleOp>(path.string(), &context);
  if (!module)
    throw CompileError(path.string() + " is not valid IR:" + messages);
  StringRef stage = stageOf(*module);
  if (std::string why = whyIllegalAfter(stage, *module); !why.empty())
    throw CompileError(path.string() + " is not legal after the stage '" + stage.str() + "': " + why);
  return module;
}

Task::Module readUnplanned(mlir::MLIRContext &context, const fs::path &path, const CompileOptions &options) {
  Task::Module module = readGraph(context, path, options);
  if (StringRef stage = stageOf(module.get()); stage != kImportStage && stage != "optimize")
    throw CompileError(path.string() + " has been planned already, so it is too late to cluster it");
  return module;
}

void writeExecutable(const Task &task, mlir::ModuleOp module, const fs::path &output, const CompileOptions &options) {
  SmallVector<StringRef> configured = targetsOf(module);
  std::vector<AcceleratorTarget> accelerators = acceleratorsOf(module);
  if (const Texts &asked = options.get<DeviceOptions>().targets;
      !asked.empty() && (!std::ranges::equal(targetsFor(module, asked), configured, {}, &Target::name) ||
                         !std::ranges::equal(findAccelerators(asked), accelerators, {}, &AcceleratorTarget::name,
                                             &AcceleratorTarget::name))) {
    for (const AcceleratorTarget &target : accelerators)
      configured.push_back(target.name);
    throw CompileError("the IR was configured for " + llvm::join(configured, ", ") + ", not for " +
                       llvm::join(asked, ", "));
  }
  HostInterface interface(module);
  if (!options.get<HostOptions>().exportDir.empty())
    writeExport(interface, options.get<HostOptions>());
  if (!output.empty())
    writeArtifact(interface, output, task.providers, options);
}

Registry ownTasks() {
  Task onnx{.name = "onnx-to-executable",
            .summary = "Compile an ONNX model to an artifact or an export",
            .providers = {ShapeOptions::declare(), DeviceOptions::declare(), CalibrationOptions::declare(),
                          TensorRtOptions::declare(), TuningOptions::declare(), HostOptions::declare(),
                          DebugOptions::declare()},
            .read = readSource<importOnnx>,
            .sideFiles = externalDataOf,
            .steps = kSteps,
            .write = writeExecutable,
            .writesArtifact = true,
            .whyIllegal = whyIllegalAfter};
  Task stableHlo = onnx;
  stableHlo.name = "stablehlo-to-executable";
  stableHlo.summary = "The same from StableHLO, as jax.export writes it";
  stableHlo.read = readSource<importStableHlo>;
  stableHlo.sideFiles = weightsOf;
  // The IR holds a hash of each weight that it refers to, so its own text covers their files.
  Task graph{.name = "graph-to-executable",
             .summary = "The same from textual IR, onward from the stage that it has reached",
             .providers = {DeviceOptions::declare(), CalibrationOptions::declare(), TensorRtOptions::declare(),
                           TuningOptions::declare(), HostOptions::declare(), DebugOptions::declare()},
             .read = readGraph,
             .steps = kSteps,
             .write = writeExecutable,
             .writesArtifact = true,
             .whyIllegal = whyIllegalAfter};
  Task tensorRt = graph;
  tensorRt.name = "tensorrt-to-executable";
  tensorRt.summary = "Cluster textual IR for TensorRT, with engines that allocate their results, and compile the rest";
  tensorRt.providers = onnx.providers;
  tensorRt.read = readUnplanned;
  std::erase_if(tensorRt.steps, [](const Step &step) { return step.run == skip; });
  auto outlining = std::ranges::find(tensorRt.steps, "outline-engines", &Step::name);
  *outlining = {"plan", "outline-allocating-engines", "As outline-engines, with call_alloc for every cluster",
                offloadAllocating};
  tensorRt.steps.insert(outlining,
                        {"plan", "apply-promises",
                         "Name the ports, and give sizes the ranges of --dim and --value-bounds", prepareForTensorRt});
  Registry own;
  own.add(std::move(onnx));
  own.add(std::move(graph));
  own.add(std::move(tensorRt));
  own.add(std::move(stableHlo));
  return own;
}

} // namespace

Registry &registry() {
  static Registry one = ownTasks();
  return one;
}

void registerDialects(mlir::DialectRegistry &dialects) {
  dialects.insert<graph::GraphDialect, host::PliantDialect, plan::PlanDialect, tensorrt::TensorRtDialect,
                  mlir::func::FuncDialect>();
  registerKernelDialects(dialects);
}

std::unique_ptr<mlir::MLIRContext> makeContext() {
  mlir::DialectRegistry dialects;
  registerDialects(dialects);
  auto context = std::make_unique<mlir::MLIRContext>(dialects);
  context->loadAllAvailableDialects();
  return context;
}

} // namespace pliant
