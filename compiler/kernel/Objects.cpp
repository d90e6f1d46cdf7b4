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

std::string compileFunction(mlir::func::FuncOp source, const Target &target,
                            llvm::function_ref<std::string(StringRef)> symbolOf) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  std::unique_ptr<llvm::Module> module = kernel::lowerToLlvm(source, context);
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
  auto functions = llvm::to_vector(code.getOps<mlir::func::FuncOp>());
  std::vector<std::string> objects(functions.size());
  std::atomic<size_t> done = 0;
  // LLVM's pool is built without exceptions, so each job's are caught by its own future.
  std::vector<std::packaged_task<void()>> jobs;
  jobs.reserve(functions.size());
  for (size_t i = 0; i < functions.size(); ++i)
    jobs.emplace_back([&, i] {
      objects[i] = compileFunction(functions[i], target, symbolOf);
      Progress::set(llvm::formatv("{0} of {1} kernels", ++done, functions.size()));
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
