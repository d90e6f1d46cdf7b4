#include "compiler/backend/cpu/Objects.h"

#include "compiler/backend/cpu/Lowering.h"
#include "compiler/codegen/Object.h"
#include "compiler/ir/Graph.h"
#include "compiler/support/Parallel.h"
#include "compiler/support/Progress.h"

#include "llvm/IR/Module.h"

namespace pliant {
namespace {

/// The generators have tiled and vectorised already; what is left is to tidy their index arithmetic. Nothing here turns
/// a loop into a call to memset or memcpy.
constexpr std::string_view kLlvmPasses =
    "function(early-cse,instcombine<no-verify-fixpoint>,simplifycfg,reassociate,loop-mssa(licm,loop-rotate,licm),"
    "early-cse<memssa>,instcombine<no-verify-fixpoint>)";

using mlir::func::FuncOp;
using Equivalence = mlir::OperationEquivalence;

/// Kernels that look different often come to the same code, as may two variants of one.
SmallVector<SmallVector<FuncOp>> groupEqual(mlir::ModuleOp code) {
  SmallVector<SmallVector<FuncOp>> groups;
  std::unordered_map<size_t, SmallVector<size_t>> byHash;
  for (FuncOp function : code.getOps<FuncOp>()) {
    llvm::hash_code hash(0);
    function.getBody().walk([&](Operation *op) {
      hash = llvm::hash_combine(hash,
                                Equivalence::computeHash(op, Equivalence::ignoreHashValue, Equivalence::ignoreHashValue,
                                                         Equivalence::IgnoreLocations));
    });
    SmallVector<size_t> &candidates = byHash[hash];
    size_t *equal = llvm::find_if(candidates, [&](size_t group) {
      return Equivalence::isRegionEquivalentTo(&groups[group].front().getBody(), &function.getBody(),
                                               Equivalence::IgnoreLocations);
    });
    if (equal == candidates.end()) {
      equal = &candidates.emplace_back(groups.size());
      groups.emplace_back();
    }
    groups[*equal].push_back(function);
  }
  return groups;
}

std::string compileGroup(ArrayRef<FuncOp> equal, const Target &target,
                         llvm::function_ref<std::string(StringRef)> symbolOf) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  FuncOp first = equal.front();
  std::unique_ptr<llvm::Module> module = cpu::lowerToLlvm(first, context);
  for (FuncOp other : equal.drop_front())
    llvm::GlobalAlias::create(symbolOf(other.getName()), module->getFunction(first.getName()));
  for (llvm::Function &function : *module)
    if (!function.isIntrinsic())
      function.setName(symbolOf(function.getName()));
  return compileObject(*module, target, kLlvmPasses);
}

} // namespace

std::vector<std::string> compileKernels(mlir::ModuleOp module, const Target &target,
                                        llvm::function_ref<std::string(StringRef)> symbolOf) {
  auto code = module.lookupSymbol<mlir::ModuleOp>(target.name);
  if (!code)
    return {};
  SmallVector<SmallVector<FuncOp>> groups = groupEqual(code);
  std::vector<std::string> objects(groups.size());
  std::atomic<size_t> done = 0;
  forEachInParallel(groups.size(), [&](size_t i) {
    objects[i] = compileGroup(groups[i], target, symbolOf);
    Progress::set(llvm::formatv("{0} of {1} kernels", ++done, groups.size()));
  });
  return objects;
}

} // namespace pliant
