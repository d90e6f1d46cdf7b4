#include "compiler/kernel/Objects.h"

#include "compiler/codegen/Object.h"
#include "compiler/ir/Kernels.h"
#include "compiler/kernel/Lowering.h"

#include "llvm/IR/Module.h"
#include "llvm/Support/ThreadPool.h"

namespace pliant {
namespace {

/// The generators have tiled and vectorised already; what is left is to tidy their index arithmetic. Nothing here turns
/// a loop into a call to memset or memcpy.
constexpr std::string_view kLlvmPasses =
    "function(early-cse,instcombine<no-verify-fixpoint>,simplifycfg,reassociate,loop-mssa(licm,loop-rotate,licm),"
    "gvn,instcombine<no-verify-fixpoint>,loop-mssa(indvars,loop-deletion,licm),simplifycfg)";

std::string compileEntry(mlir::func::FuncOp entry, const Target &target, const std::string &symbol) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  std::unique_ptr<llvm::Module> module = kernel::lowerToLlvm(entry, context);
  module->getFunction(entry.getName())->setName(symbol);
  return compileObject(*module, target, kLlvmPasses);
}

} // namespace

std::vector<std::string> compileKernels(mlir::ModuleOp module, const Target &target,
                                        llvm::function_ref<std::string(StringRef)> symbolOf) {
  SmallVector<mlir::func::FuncOp> entries = entriesFor(module, target.name);
  std::vector<std::string> objects(entries.size());
  // LLVM's pool is built without exceptions, so each job's are caught by its own future.
  std::vector<std::packaged_task<void()>> jobs;
  jobs.reserve(entries.size());
  for (size_t i = 0; i < entries.size(); ++i)
    jobs.emplace_back([&, i] { objects[i] = compileEntry(entries[i], target, symbolOf(entries[i].getName())); });
  llvm::DefaultThreadPool pool;
  for (auto &job : jobs)
    pool.async(std::ref(job));
  pool.wait();
  for (auto &job : jobs)
    job.get_future().get();
  return objects;
}

} // namespace pliant
