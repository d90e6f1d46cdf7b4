#include "compiler/codegen/InnerLoops.h"

#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/ScalarEvolution.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/Transforms/Scalar/IndVarSimplify.h"
#include "llvm/Transforms/Scalar/LoopDeletion.h"
#include "llvm/Transforms/Scalar/LoopPassManager.h"
#include "llvm/Transforms/Scalar/LoopStrengthReduce.h"
#include "llvm/Transforms/Scalar/SimplifyCFG.h"
#include "llvm/Transforms/Utils/LoopSimplify.h"

namespace pliant {
namespace {

/// Stand-ins for the pointers and indices that one loop takes from outside. A `freeze` is opaque to scalar evolution,
/// and costs no instruction.
class StandIns {
public:
  StandIns(llvm::BasicBlock &preheader, llvm::ScalarEvolution &evolution)
      : b(preheader.getTerminator()), evolution(evolution) {}

  llvm::Value *of(llvm::Value *value) {
    llvm::Value *&standIn = made[value];
    return standIn = standIn ? standIn : make(value);
  }

private:
  llvm::Value *make(llvm::Value *value) {
    const llvm::SCEV *formula = evolution.getSCEV(value);
    for (auto [other, frozen] : bases)
      if (frozen->getType() == value->getType())
        if (std::optional<llvm::APInt> distance = evolution.computeConstantDifference(formula, other))
          return value->getType()->isPointerTy() ? b.CreatePtrAdd(frozen, b.getInt(*distance))
                                                 : b.CreateAdd(frozen, b.getInt(*distance));
    return bases.emplace_back(formula, b.CreateFreeze(value)).second;
  }

  llvm::IRBuilder<> b;
  llvm::ScalarEvolution &evolution;
  llvm::SmallVector<std::pair<const llvm::SCEV *, llvm::Value *>> bases;
  llvm::DenseMap<llvm::Value *, llvm::Value *> made;
};

struct HideOuterLoops : llvm::PassInfoMixin<HideOuterLoops> {
  static llvm::PreservedAnalyses run(llvm::Function &function, llvm::FunctionAnalysisManager &analyses) {
    auto &evolution = analyses.getResult<llvm::ScalarEvolutionAnalysis>(function);
    // Made last, so that what is known of the values holds meanwhile.
    llvm::SmallVector<std::pair<llvm::Use *, llvm::Value *>> changes;
    for (llvm::Loop *loop : analyses.getResult<llvm::LoopAnalysis>(function).getLoopsInPreorder()) {
      if (!loop->isInnermost() || !loop->getLoopPreheader())
        continue;
      StandIns standIns(*loop->getLoopPreheader(), evolution);
      for (llvm::BasicBlock *block : loop->blocks())
        for (llvm::Instruction &user : *block)
          for (llvm::Use &use : user.operands())
            if (auto *source = llvm::dyn_cast<llvm::Instruction>(use.get());
                source && !loop->contains(source) && (use->getType()->isPointerTy() || use->getType()->isIntegerTy(64)))
              changes.emplace_back(&use, standIns.of(source));
    }
    for (auto [use, standIn] : changes)
      use->set(standIn);
    return llvm::PreservedAnalyses::allInSet<llvm::CFGAnalyses>();
  }
};

template <typename Pass>
struct IfInnermost : llvm::PassInfoMixin<IfInnermost<Pass>> {
  llvm::PreservedAnalyses run(llvm::Loop &loop, llvm::LoopAnalysisManager &analyses,
                              llvm::LoopStandardAnalysisResults &results, llvm::LPMUpdater &updater) {
    return loop.isInnermost() ? Pass().run(loop, analyses, results, updater) : llvm::PreservedAnalyses::all();
  }
};

} // namespace

void addInnerLoopPasses(llvm::FunctionPassManager &passes) {
  passes.addPass(llvm::LoopSimplifyPass());
  passes.addPass(HideOuterLoops());
  llvm::LoopPassManager counters;
  counters.addPass(IfInnermost<llvm::IndVarSimplifyPass>());
  counters.addPass(llvm::LoopDeletionPass());
  passes.addPass(llvm::createFunctionToLoopPassAdaptor(std::move(counters)));
  passes.addPass(llvm::SimplifyCFGPass());
  passes.addPass(llvm::createFunctionToLoopPassAdaptor(IfInnermost<llvm::LoopStrengthReducePass>()));
}

} // namespace pliant
