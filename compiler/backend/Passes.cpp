#include "compiler/backend/Passes.h"

#include "compiler/analysis/Signature.h"
#include "compiler/backend/SharedCode.h"
#include "compiler/backend/cpu/feed/Patches.h"
#include "compiler/backend/cpu/generators/Algorithms.h"
#include "compiler/backend/gpu/Variants.h"
#include "compiler/rewrite/Cleanup.h"
#include "compiler/support/Error.h"
#include "compiler/support/Parallel.h"

namespace pliant {
namespace {

using mlir::func::FuncOp;

/// Only for a small kernel is there any doubt that sharing it among threads pays.
void offerThreadSplits(Moves &moves, FuncOp function) {
  constexpr int64_t kSmall = 1 << 23;
  bool isSmall = moves.sizeOf(product(extentsOf(function))) < kSmall;
  for (ThreadSplit split : {ThreadSplit::Auto, ThreadSplit::None, ThreadSplit::All})
    if (CompilationInfo to = moves.from; moves.threads > 1 && (isSmall || split == ThreadSplit::Auto)) {
      to.translation.threadSplit = split;
      moves.offer("thread split " + wordFor(split), to);
    }
}

/// The code of some functions that follow each other, in a module for each target. Batches are written at the same
/// time.
struct Batch {
  llvm::MapVector<StringRef, mlir::OwningOpRef<mlir::ModuleOp>> code;

  void generate(FuncOp function) {
    for (auto [number, variant] : llvm::enumerate(variantOpsOf(function))) {
      mlir::OwningOpRef<mlir::ModuleOp> &own = code[variant.getTarget()];
      if (!own)
        own = mlir::ModuleOp::create(variant.getLoc());
      Job job{function, variant.getInfo(), variant.getTarget(), function.getName().str() + "." + std::to_string(number),
              *own};
      try {
        if (!canGenerate(job.info.translation.generator, function))
          throw CompileError("illegal compilation_info: its generator cannot compile @" + function.getName().str() +
                             " for " + printValue(deviceOf(function)));
        setLaunchable(variant, generatorOf(job.info.translation.generator).emit(job));
      } catch (const CompileError &error) {
        auto signature = function->getAttrOfType<mlir::StringAttr>(kSignatureAttr);
        throw CompileError((signature && variant.getTuned() ? "the tuning entry '" + signature.str() + "': " : "") +
                           error.what());
      }
    }
  }
};

/// Moves a target's code into one module. Of the functions that several batches have written, the first stays.
void gatherCode(mlir::ModuleOp module, StringRef target, llvm::MutableArrayRef<Batch> batches) {
  auto code = mlir::ModuleOp::create(module.getLoc(), target);
  module.push_back(code);
  llvm::DenseSet<StringRef> names;
  for (Batch &batch : batches)
    if (mlir::ModuleOp own = batch.code[target].get())
      for (FuncOp function : llvm::make_early_inc_range(own.getOps<FuncOp>()))
        if (names.insert(function.getName()).second)
          function->moveBefore(code.getBody(), code.getBody()->end());
  if (names.empty())
    code.erase();
}

} // namespace

void configureKernels(mlir::ModuleOp module, std::span<const Target> cpus,
                      std::span<const AcceleratorTarget> accelerators) {
  auto namesOf = [&](auto targets) {
    return mlir::Builder(module).getStrArrayAttr(
        llvm::map_to_vector(targets, [](const auto &target) { return StringRef(target.name); }));
  };
  module->setAttr(kTargetsAttr, namesOf(cpus));
  if (!accelerators.empty())
    module->setAttr(kAcceleratorsAttr, namesOf(accelerators));
  cpu::chooseShortSums(module, cpus);
  auto algorithms = cpu::chooseConvolutionAlgorithms(module, cpus);
  for (FuncOp function : outlinedFunctions(module)) {
    Device device = deviceOf(function);
    std::vector<Target> targets(cpus.begin(), cpus.end());
    if (auto own = std::ranges::find(accelerators, device, &AcceleratorTarget::device); own != accelerators.end())
      targets = {{.name = own->name}};
    else if (device != Device::Cpu)
      throw CompileError("@" + function.getName().str() + " is placed on " + printValue(device) +
                         ", which has no --target");
    for (host::VariantOp given : variantOpsOf(function))
      if (std::ranges::count(targets, given.getTarget().str(), &Target::name) == 0)
        throw CompileError("@" + function.getName().str() + " has a variant for " + given.getTarget().str() +
                           ", which is no target of its device");
    for (const Target &target : targets) {
      Variants variants = variantsOf(function, target.name);
      if (variants.empty())
        variants = device != Device::Cpu ? gpu::chooseVariants(function)
                   : algorithms.contains(function)
                       ? cpu::configureAlgorithms(function, algorithms[function], target)
                       : generatorOf(generatorsFor(function)[0]).configure(function, target);
      setVariants(function, target.name, variants);
    }
  }
}

void offerMoves(Moves &moves, FuncOp function, const Target &target) {
  if (auto offer = generatorOf(moves.from.translation.generator).offer)
    offer(moves, function, target);
  if (deviceOf(function) != Device::Cpu)
    return gpu::offerGenerators(moves, function);
  if (canGenerate(GeneratorId::Winograd, function))
    cpu::offerAlgorithms(moves, function, target);
  offerThreadSplits(moves, function);
}

void keepEveryForm(mlir::ModuleOp module, const Target &target) {
  for (FuncOp function : outlinedFunctions(module)) {
    if (!canGenerate(GeneratorId::Winograd, function))
      continue;
    Variants variants = variantsOf(function, target.name);
    for (const CompilationInfo &info : cpu::everyAlgorithm(function, target))
      if (llvm::none_of(variants, [&](const Variant &variant) { return variant.info == info; }))
        variants.insert(variants.begin(), {info, -1});
    setVariants(function, target.name, variants);
  }
}

void packWeights(mlir::ModuleOp module) {
  llvm::StringMap<SmallVector<mlir::func::CallOp>> calls;
  mainOf(module).walk([&](mlir::func::CallOp call) { calls[call.getCallee()].push_back(call); });
  for (FuncOp function : outlinedFunctions(module))
    for (host::VariantOp variant : variantOpsOf(function))
      if (GeneratorId id = variant.getInfo().translation.generator;
          generatorOf(id).prepare && canGenerate(id, function))
        generatorOf(id).prepare(function, calls[function.getName()], variant.getInfo());
  removeRedundantOps(mainOf(module));
}

void generateKernels(mlir::ModuleOp module) {
  SharedCode shared;
  SmallVector<FuncOp> originals;
  for (FuncOp function : outlinedFunctions(module)) {
    if (deviceOf(function) != Device::Cpu)
      gpu::narrowTunedGuards(function);
    if (deviceOf(function) != Device::Cpu || shared.isNew(function))
      originals.push_back(function);
  }
  constexpr size_t kBatchesForThread = 3;
  std::vector<Batch> batches(std::min(originals.size(), kBatchesForThread * module.getContext()->getNumThreads()));
  forEachInParallel(batches.size(), [&](size_t number) {
    for (size_t next = number * originals.size() / batches.size();
         next < (number + 1) * originals.size() / batches.size(); ++next)
      batches[number].generate(originals[next]);
    for (auto &[target, code] : batches[number].code)
      removeRedundantOps(*code);
  });
  for (StringRef target : targetsOf(module))
    gatherCode(module, target, batches);
  shared.lend();
  llvm::for_each(originals, gpu::addStandIns);
}

} // namespace pliant
