#include "compiler/driver/Pipeline.h"

#include "compiler/host/Memory.h"
#include "compiler/ir/Kernels.h"
#include "compiler/kernel/Passes.h"
#include "compiler/optimize/Attention.h"
#include "compiler/optimize/Projections.h"
#include "compiler/optimize/Simplify.h"
#include "compiler/optimize/UnreadRows.h"
#include "compiler/plan/Concats.h"
#include "compiler/plan/Fusion.h"
#include "compiler/plan/Layout.h"
#include "compiler/support/Error.h"

#include "mlir/IR/Verifier.h"

namespace pliant {
namespace {

constexpr llvm::StringLiteral kStageAttr = "pliant.stage";

template <void (*Run)(mlir::ModuleOp)>
void plain(mlir::ModuleOp module, const CompileOptions &) {
  Run(module);
}

void configure(mlir::ModuleOp module, const CompileOptions &options) {
  if (options.targets.size() > 1)
    throw CompileError("an artifact holds one target, but " + std::to_string(options.targets.size()) + " were given");
  Target target = findTarget(options.targets.empty() ? "cpu" : options.targets[0]);
  module->setAttr(kTargetAttr, mlir::StringAttr::get(module.getContext(), target.name));
  configureKernels(module, target);
}

constexpr Step kPipeline[] = {
    {"optimize", "simplify", "Fold constants, merge views and drop what is redundant", plain<simplify>},
    {"optimize", "recognize-attention", "Find products of a softmax with values", plain<recognizeAttention>},
    // The queries must lose their unread rows while their matmul is still their own.
    {"optimize", "skip-unread-rows", "Compute only the slice of a value that is read", plain<skipUnreadRows>},
    {"optimize", "merge-projections", "Make one matmul of Q, K and V, and of gate and up", plain<mergeProjections>},
    {"plan", "choose-layouts", "Keep the tensors around convolutions channel-last", plain<chooseLayouts>},
    // Layouts leave transposes that move only axes of size 1, or only constants.
    {"plan", "simplify", "", plain<simplify>},
    {"plan", "write-concats-in-place", "Let contractions write the parts of a concat", plain<writeConcatsInPlace>},
    {"plan", "fuse", "Group ops into kernels and outline them", plain<fuse>},
    {"configure", "configure-kernels", "Give each kernel a target and a compilation_info", configure},
    // The generators look for the packed parameter, so packing comes first.
    {"kernel", "pack-weights", "Lay weights out as their kernels want them", plain<packWeights>},
    {"kernel", "generate-kernels", "Write each kernel as vector code", plain<generateKernels>},
    {"host", "plan-memory", "Turn calls into launches, and lay out the arenas", plain<planMemory>},
};

} // namespace

ArrayRef<Step> pipeline() { return kPipeline; }

SmallVector<StringRef> stageNames() {
  SmallVector<StringRef> names{kImportStage};
  for (const Step &step : kPipeline)
    if (step.stage != names.back())
      names.push_back(step.stage);
  return names;
}

void runStage(StringRef stage, mlir::ModuleOp module, const CompileOptions &options) {
  for (const Step &step : kPipeline)
    if (step.stage == stage) {
      step.run(module, options);
      if (failed(mlir::verify(module)))
        throw InternalError("the IR is invalid after " + step.name.str());
    }
  module->setAttr(kStageAttr, mlir::StringAttr::get(module.getContext(), stage));
}

StringRef stageOf(mlir::ModuleOp module) {
  auto stage = module->getAttrOfType<mlir::StringAttr>(kStageAttr);
  return stage ? stage.getValue() : StringRef(kImportStage);
}

void registerDialects(mlir::DialectRegistry &registry) {
  registry.insert<graph::GraphDialect, host::PliantDialect, mlir::func::FuncDialect>();
  registerKernelDialects(registry);
}

} // namespace pliant
