#include "compiler/gpu/Passes.h"

#include "compiler/gpu/Generators.h"
#include "compiler/gpu/Libraries.h"
#include "compiler/ir/Cleanup.h"
#include "compiler/ir/Signature.h"
#include "compiler/ir/Symbols.h"
#include "compiler/support/CText.h"
#include "compiler/support/Error.h"

namespace pliant {
namespace {

using namespace gpu;
using mlir::func::FuncOp;

SmallVector<FuncOp> deviceFunctions(mlir::ModuleOp module) {
  return llvm::filter_to_vector(outlinedFunctions(module),
                                [](FuncOp function) { return deviceOf(function) != Device::Cpu; });
}

bool canGenerate(Generator generator, FuncOp function) {
  Operation *anchor = findAnchor(function);
  bool isProduct = llvm::isa_and_present<graph::MatmulOp, graph::ConvOp>(anchor);
  switch (generator) {
  case Generator::GpuLoops:
    return !anchor || isProduct;
  case Generator::GpuContraction:
    return isProduct;
  case Generator::GpuAttention:
    return llvm::isa_and_present<graph::AttentionOp>(anchor);
  case Generator::GpuSequential:
    return isSequential(anchor);
  default:
    std::optional<LibraryCall> call = findLibraryCall(function);
    return call && call->generator == generator;
  }
}

SmallVector<Variant> configureGenerated(FuncOp function) {
  return canGenerate(Generator::GpuAttention, function)     ? configureAttention(function)
         : canGenerate(Generator::GpuContraction, function) ? configureContraction(function)
         : canGenerate(Generator::GpuSequential, function)  ? configureSequential(function)
                                                            : configureLoops(function);
}

/// A library where one applies, then generated code with 32-bit indices, and last code that takes any size.
SmallVector<Variant> chooseVariants(FuncOp function) {
  SmallVector<Variant> generated = configureGenerated(function);
  SmallVector<Variant> variants;
  auto offer = [&](const CompilationInfo &info, Dim guard) {
    if ((variants.empty() || variants.back().guard != 0) && !provablyLessEqual(guard, -1))
      variants.push_back({info, provablyLessEqual(0, guard) ? 0 : guard});
  };
  std::optional<LibraryCall> call = findLibraryCall(function);
  if (call)
    offer({{}, {call->generator}}, call->guard);
  // What cuBLASLt leaves is empty or huge.
  if (!call || call->generator == Generator::Cudnn)
    for (Variant variant : ArrayRef(generated).take_back(call ? 1 : generated.size())) {
      variant.info.translation.indexBits = 32;
      offer(variant.info, min(variant.guard, smallnessOf(function)));
    }
  offer(generated.back().info, 0);
  // A library may turn out to have no algorithm for its sizes, so generated code stands by.
  if (variants.back().info.translation.generator >= Generator::CublasLt)
    variants.push_back({generated.back().info});
  return variants;
}

Grid generate(Kernel &kernel, Generator generator) {
  switch (generator) {
  case Generator::GpuContraction:
    return generateContraction(kernel);
  case Generator::GpuAttention:
    return generateAttention(kernel);
  case Generator::GpuSequential:
    return generateSequential(kernel);
  default:
    return generateLoops(kernel);
  }
}

/// Whoever chose a variant, it runs only at the sizes that its code can take.
void narrowGuards(FuncOp function) {
  SmallVector<Variant> variants = givenVariants(function);
  std::optional<LibraryCall> call = findLibraryCall(function);
  for (auto &[info, guard] : variants)
    if (Dim safe = info.translation.generator >= Generator::CublasLt ? (call ? call->guard : 0)
                   : info.translation.indexBits == 32                ? smallnessOf(function)
                                                                     : 0;
        !provablyLessEqual(0, safe))
      guard = min(guard, safe);
  if (variants.back().guard != 0)
    variants.push_back({configureGenerated(function).back().info});
  setVariants(function, variants, SmallVector<StringRef>(variants.size(), targetsOf(function).front()));
}

void generateVariants(FuncOp function, ArrayRef<mlir::func::CallOp> calls) {
  mlir::Builder b(function);
  if (function->hasAttr(kTunedAttr))
    narrowGuards(function);
  SmallVector<CompilationInfo> variants = variantsOf(function);
  for (const CompilationInfo &info : variants) {
    if (!canGenerate(info.translation.generator, function))
      throw CompileError("illegal compilation_info: its generator cannot compile @" + function.getName().str() +
                         " for " + printValue(deviceOf(function)));
    if (info.translation.generator == Generator::Cudnn)
      reorderFilter(function, calls);
  }
  Shape groups, scratch;
  SmallVector<mlir::Attribute> sources, buffers, sizes;
  SmallVector<int64_t> phases;
  auto add = [&](StringRef source, ArrayRef<int64_t> used, ArrayRef<Dim> integers, Grid grid, Dim bytes) {
    sources.push_back(b.getStringAttr(source));
    buffers.push_back(b.getDenseI64ArrayAttr(used));
    sizes.push_back(b.getAttr<graph::DimsAttr>(integers));
    groups.push_back(grid.groups);
    phases.push_back(grid.phases);
    scratch.push_back(bytes);
  };
  for (auto [number, info] : llvm::enumerate(variants)) {
    if (info.translation.generator >= Generator::CublasLt) {
      LibraryCall call = *findLibraryCall(function);
      add("", call.buffers, call.sizes, {1}, 0);
      continue;
    }
    Kernel kernel(function, info);
    Grid grid = generate(kernel, info.translation.generator);
    add(kernel.source(deviceEntryName(function, number)), kernel.usedBuffers(), kernel.sizes(grid), grid,
        kernel.scratchBytes());
  }
  // A library also takes what its stand-in does, as artifact.fbs says.
  for (size_t number = 0; number < variants.size(); ++number)
    if (hasStandIn(variants, number)) {
      LibraryCall call = *findLibraryCall(function);
      llvm::append_range(call.buffers, cast<mlir::DenseI64ArrayAttr>(buffers.back()).asArrayRef());
      llvm::append_range(call.sizes, cast<graph::DimsAttr>(sizes.back()).getDims());
      call.sizes.push_back(groups.back());
      buffers[number] = b.getDenseI64ArrayAttr(call.buffers);
      sizes[number] = b.getAttr<graph::DimsAttr>(call.sizes);
    }
  setKernelDims(function, kSymbolsAttr, symbolsIn(function));
  setKernelDims(function, kTasksAttr, groups);
  setKernelDims(function, kCyclesAttr, Shape(variants.size(), 0));
  setKernelDims(function, kScratchAttr, scratch);
  function->setAttr(kSourcesAttr, b.getArrayAttr(sources));
  function->setAttr(kBuffersAttr, b.getArrayAttr(buffers));
  function->setAttr(kSizesAttr, b.getArrayAttr(sizes));
  function->setAttr(kPhasesAttr, b.getDenseI64ArrayAttr(phases));
}

} // namespace

void configureDeviceKernels(mlir::ModuleOp module, std::span<const AcceleratorTarget> targets) {
  if (!targets.empty())
    module->setAttr(kAcceleratorsAttr,
                    mlir::Builder(module).getStrArrayAttr(llvm::map_to_vector(
                        targets, [](const AcceleratorTarget &target) { return StringRef(target.name); })));
  for (FuncOp function : deviceFunctions(module)) {
    auto target = std::ranges::find(targets, deviceOf(function), &AcceleratorTarget::device);
    if (target == targets.end())
      throw CompileError("@" + function.getName().str() + " is placed on " + printValue(deviceOf(function)) +
                         ", which has no --target");
    SmallVector<Variant> variants =
        function->hasAttr(kVariantsAttr) ? givenVariants(function) : chooseVariants(function);
    setVariants(function, variants, SmallVector<StringRef>(variants.size(), target->name));
  }
}

void offerDeviceMoves(Moves &moves, FuncOp function) {
  Generator generator = moves.from.translation.generator;
  if (generator == Generator::GpuContraction || generator == Generator::GpuAttention)
    offerTiles(moves, function);
  else if (generator < Generator::CublasLt)
    offerTeams(moves, function);
  SmallVector<Variant> others = configureGenerated(function);
  if (canGenerate(Generator::GpuContraction, function))
    others.push_back(configureLoops(function).front());
  for (Variant &other : others)
    if (Generator next = other.info.translation.generator; next != generator && moves.sizeOf(other.guard) >= 0) {
      other.info.translation.indexBits = moves.sizeOf(smallnessOf(function)) >= 0 ? 32 : 64;
      moves.offer("generator " + wordFor(next), other.info);
    }
}

void generateDeviceKernels(mlir::ModuleOp module) {
  SmallVector<FuncOp> functions = deviceFunctions(module);
  if (functions.empty())
    return;
  llvm::StringMap<SmallVector<mlir::func::CallOp>> calls;
  mainOf(module).walk([&](mlir::func::CallOp call) { calls[call.getCallee()].push_back(call); });
  for (FuncOp function : functions)
    blamingTuning(function, [&] { generateVariants(function, calls[function.getName()]); });
  removeRedundantOps(mainOf(module));
}

bool hasStandIn(ArrayRef<CompilationInfo> variants, size_t number) {
  return variants[number].translation.generator >= Generator::CublasLt &&
         variants.back().translation.generator < Generator::CublasLt;
}

std::string deviceEntryName(FuncOp function, size_t variant) { return "pliant_" + cWord(entryName(function, variant)); }

std::string preludeFor(Device device) {
  constexpr std::string_view kOpenCl =
#include "compiler/gpu/opencl.cl.inc"
      , kCuda =
#include "compiler/gpu/cuda.cu.inc"
            , kCommon =
#include "compiler/gpu/common.cl.inc"
      ;
  return std::string(device == Device::Cuda ? kCuda : kOpenCl) + "\n" + std::string(kCommon);
}

} // namespace pliant
