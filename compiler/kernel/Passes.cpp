#include "compiler/kernel/Passes.h"

#include "compiler/ir/Cleanup.h"
#include "compiler/ir/Kernels.h"
#include "compiler/ir/Recurrence.h"
#include "compiler/ir/SharedKernels.h"
#include "compiler/ir/Signature.h"
#include "compiler/ir/Symbols.h"
#include "compiler/kernel/Algorithms.h"
#include "compiler/kernel/Recurrence.h"
#include "compiler/kernel/SharedCode.h"
#include "compiler/kernel/Weights.h"
#include "compiler/support/Error.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace pliant {
namespace {

using namespace kernel;
using mlir::func::FuncOp;

bool hasLoop(FuncOp function) { return llvm::isa_and_present<graph::WhileOp>(findAnchor(function)); }

bool canGenerate(Generator generator, FuncOp function) {
  Operation *anchor = findAnchor(function);
  if (findStencilAfterConv(function))
    return generator == Generator::DepthFirst;
  switch (generator) {
  case Generator::Loops:
    return !anchor;
  case Generator::Contraction:
    return llvm::isa_and_present<graph::MatmulOp, graph::ConvOp>(anchor);
  case Generator::Winograd:
    return suitsWinograd(function);
  case Generator::Attention:
    return llvm::isa_and_present<graph::AttentionOp>(anchor);
  case Generator::Depthwise:
    return Stencil::match(anchor).has_value();
  case Generator::Sequential:
    return isSequential(anchor) || hasLoop(function);
  default:
    return false;
  }
}

SmallVector<Variant> chooseVariants(FuncOp function, const Target &target) {
  if (canGenerate(Generator::DepthFirst, function))
    return configureDepthFirst(function, target);
  if (canGenerate(Generator::Attention, function))
    return configureAttention(function, target);
  if (canGenerate(Generator::Depthwise, function))
    return configureDepthwise(function, target);
  if (canGenerate(Generator::Contraction, function))
    return configureContraction(function, target);
  if (canGenerate(Generator::Sequential, function))
    return {{{{.packing = hasLoop(function) ? Packing::Constant : Packing::None},
              {Generator::Sequential, lanesOf(elementOf(resultOf(function)), target)}}}};
  return configureLoops(function, target);
}

Launch generate(Kernel &kernel, Generator generator) {
  if (!canGenerate(generator, kernel.function))
    throw CompileError("illegal compilation_info: its generator cannot compile @" + kernel.function.getName().str());
  switch (generator) {
  case Generator::Contraction:
    return generateContraction(kernel);
  case Generator::DepthFirst:
    return generateDepthFirst(kernel);
  case Generator::Winograd:
    return generateWinograd(kernel);
  case Generator::Attention:
    return generateAttention(kernel);
  case Generator::Depthwise:
    return generateDepthwise(kernel);
  case Generator::Sequential:
    return hasLoop(kernel.function) ? generateRecurrence(kernel) : generateSequential(kernel);
  default:
    return generateLoops(kernel);
  }
}

/// The runtime gives a launch a thread for every few thousand cycles.
Dim cyclesToClaim(const Launch &launch, ThreadSplit split) {
  constexpr int64_t kWorthSharing = 1 << 20;
  return split == ThreadSplit::None ? 0 : split == ThreadSplit::All ? max(launch.cycles, kWorthSharing) : launch.cycles;
}

mlir::ModuleOp codeModuleFor(FuncOp function, StringRef target) {
  auto module = function->getParentOfType<mlir::ModuleOp>();
  auto code = module.lookupSymbol<mlir::ModuleOp>(target);
  if (!code) {
    code = mlir::ModuleOp::create(module.getLoc(), target);
    module.push_back(code);
  }
  return code;
}

void generateVariants(FuncOp function) {
  SmallVector<CompilationInfo> variants = variantsOf(function);
  SmallVector<StringRef> targets = targetsOf(function);
  if (targets.size() != variants.size())
    throw CompileError("function @" + function.getName().str() + " needs a target for each compilation_info");
  Shape symbols = symbolsTakenBy(function), tasks, cycles, scratch;
  SmallVector<mlir::Attribute> buffers;
  for (auto [number, info] : llvm::enumerate(variants)) {
    mlir::ModuleOp code = codeModuleFor(function, targets[number]);
    auto b = mlir::ImplicitLocOpBuilder::atBlockEnd(mlir::UnknownLoc::get(code.getContext()), code.getBody());
    Type pointer = b.getType<mlir::LLVM::LLVMPointerType>(), i64 = b.getI64Type();
    auto entry = FuncOp::create(b, entryName(function, number),
                                b.getFunctionType({pointer, pointer, i64, i64, pointer, pointer}, {}));
    entry.setArgAttr(4, mlir::LLVM::LLVMDialect::getNoAliasAttrName(), b.getUnitAttr());
    b.setInsertionPointToStart(entry.addEntryBlock());
    Kernel kernel(function, info, findTarget(targets[number]), symbols, b);
    Launch launch = generate(kernel, info.translation.generator);
    mlir::func::ReturnOp::create(b);
    buffers.push_back(b.getDenseI64ArrayAttr(kernel.usedBuffers()));
    tasks.push_back(launch.tasks);
    cycles.push_back(cyclesToClaim(launch, info.translation.threadSplit));
    scratch.push_back(kernel.scratchBytes());
  }
  function->setAttr(kBuffersAttr, mlir::ArrayAttr::get(function.getContext(), buffers));
  setKernelDims(function, kSymbolsAttr, symbols);
  setKernelDims(function, kTasksAttr, tasks);
  setKernelDims(function, kCyclesAttr, cycles);
  setKernelDims(function, kScratchAttr, scratch);
}

} // namespace

void configureKernels(mlir::ModuleOp module, std::span<const Target> targets) {
  mlir::Builder b(module);
  module->setAttr(kTargetsAttr, b.getStrArrayAttr(llvm::map_to_vector(
                                    targets, [](const Target &target) { return StringRef(target.name); })));
  // The best target chooses for all, so that they read the same forms of the weights.
  auto algorithms = chooseConvolutionAlgorithms(module, targets.front());
  for (FuncOp function : functionsOn(module, Device::Cpu)) {
    SmallVector<Variant> variants;
    SmallVector<StringRef> names;
    for (const Target &target : targets)
      for (const Variant &variant : function->hasAttr(kVariantsAttr) ? givenVariants(function)
                                    : algorithms.contains(function)
                                        ? configureAlgorithms(function, algorithms[function], target)
                                        : chooseVariants(function, target)) {
        variants.push_back(variant);
        names.push_back(target.name);
      }
    setVariants(function, variants, names);
  }
}

void offerMoves(Moves &moves, FuncOp function, const Target &target) {
  for (auto [generator, offer] : {std::pair(Generator::Loops, &offerLoops),
                                  {Generator::Contraction, &offerContraction},
                                  {Generator::Winograd, &offerWinograd},
                                  {Generator::Attention, &offerAttention},
                                  {Generator::DepthFirst, &offerDepthFirst},
                                  {Generator::Depthwise, &offerDepthwise}})
    if (moves.from.translation.generator == generator)
      offer(moves, function, target);
  if (suitsWinograd(function))
    offerAlgorithms(moves, function, target);
  // Only for a small kernel is there any doubt that sharing it pays.
  constexpr int64_t kSmall = 1 << 23;
  bool isSmall = moves.sizeOf(product(extentsOf(function))) < kSmall;
  for (ThreadSplit split : {ThreadSplit::Auto, ThreadSplit::None, ThreadSplit::All})
    if (CompilationInfo to = moves.from; moves.threads > 1 && (isSmall || split == ThreadSplit::Auto)) {
      to.translation.threadSplit = split;
      moves.offer("thread split " + wordFor(split), to);
    }
}

void keepEveryForm(mlir::ModuleOp module, const Target &target) {
  for (FuncOp function : functionsOn(module, Device::Cpu)) {
    if (!suitsWinograd(function))
      continue;
    SmallVector<Variant> variants = givenVariants(function);
    for (const CompilationInfo &info : everyAlgorithm(function, target))
      if (llvm::none_of(variants, [&](const Variant &variant) { return variant.info == info; }))
        variants.insert(variants.begin(), {info, -1});
    setVariants(function, variants, SmallVector<StringRef>(variants.size(), target.name));
  }
}

void packWeights(mlir::ModuleOp module) {
  llvm::StringMap<SmallVector<mlir::func::CallOp>> calls;
  mainOf(module).walk([&](mlir::func::CallOp call) { calls[call.getCallee()].push_back(call); });
  for (FuncOp function : functionsOn(module, Device::Cpu))
    for (const CompilationInfo &info : variantsOf(function))
      if (info.lowering.packing == Packing::Constant && canPackAhead(function) &&
          canGenerate(info.translation.generator, function))
        packAhead(function, calls[function.getName()], info);
  removeRedundantOps(mainOf(module));
}

void generateKernels(mlir::ModuleOp module) {
  SharedCode shared;
  for (FuncOp function : functionsOn(module, Device::Cpu)) {
    function->removeAttr(kCodeOfAttr);
    if (FuncOp original = shared.findOriginal(function); original != function)
      borrowCode(function, original);
    else
      blamingTuning(function, [&] { generateVariants(function); });
  }
  for (mlir::ModuleOp code : module.getOps<mlir::ModuleOp>())
    removeRedundantOps(code);
}

} // namespace pliant
