#include "compiler/kernel/Objects.h"

#include "compiler/codegen/Object.h"
#include "compiler/ir/Graph.h"
#include "compiler/kernel/Lowering.h"
#include "compiler/support/Progress.h"

#include "llvm/IR/Module.h"
#include "llvm/Support/ThreadPool.h"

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
  std::unique_ptr<llvm::Module> module = kernel::lowerToLlvm(first, context);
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
  // LLVM's pool is built without exceptions, so each job's are caught by its own future.
  std::vector<std::packaged_task<void()>> jobs;
  jobs.reserve(groups.size());
  for (size_t i = 0; i < groups.size(); ++i)
    jobs.emplace_back([&, i] {
      objects[i] = compileGroup(groups[i], target, symbolOf);
      Progress::set(llvm::formatv("{0} of {1} kernels", ++done, groups.size()));
    });
  llvm::DefaultThreadPool pool;
  for (auto &job : jobs)
    pool.async(std::ref(job));
  pool.wait();
  for (auto &job : jobs)
    job.get_future().get();
  return objects;
}

} // namespace pliant
