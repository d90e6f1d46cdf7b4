#include "compiler/kernel/Library.h"

#include "compiler/kernel/Lowering.h"
#include "compiler/support/Error.h"

#include "lld/Common/Driver.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Support/ThreadPool.h"
#include "llvm/Target/TargetMachine.h"

#include <fstream>

LLD_HAS_DRIVER(elf)

namespace pliant {
namespace {

/// The generators have tiled and vectorised already; what is left is to tidy their index arithmetic. Nothing here turns
/// a loop into a call to memset or memcpy.
constexpr llvm::StringLiteral kLlvmPasses =
    "function(early-cse,instcombine<no-verify-fixpoint>,simplifycfg,reassociate,loop-mssa(licm,loop-rotate,licm),"
    "gvn,instcombine<no-verify-fixpoint>,loop-mssa(indvars,loop-deletion,licm),simplifycfg)";

std::unique_ptr<llvm::TargetMachine> makeMachine(const Target &target) {
  llvm::Triple triple(target.triple);
  std::string error;
  const llvm::Target *backend = llvm::TargetRegistry::lookupTarget(triple, error);
  if (!backend)
    throw InternalError(error);
  return std::unique_ptr<llvm::TargetMachine>(backend->createTargetMachine(
      triple, "x86-64", "+" + llvm::join(target.features, ",+"), {}, llvm::Reloc::PIC_, std::nullopt));
}

void optimize(llvm::Module &module, llvm::TargetMachine &machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(passes, kLlvmPasses));
  passes.run(module, modules);
}

llvm::SmallString<0> compileEntry(mlir::func::FuncOp entry, const Target &target) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  std::unique_ptr<llvm::Module> module = kernel::lowerToLlvm(entry, context);
  std::unique_ptr<llvm::TargetMachine> machine = makeMachine(target);
  module->setTargetTriple(machine->getTargetTriple());
  module->setDataLayout(machine->createDataLayout());
  llvm::Function *function = module->getFunction(entry.getName());
  function->addFnAttr("tune-cpu", "generic");
  function->addFnAttr("no-builtins");
  function->addFnAttr(llvm::Attribute::NoUnwind);
  function->setAlignment(llvm::Align(64));
  optimize(*module, *machine);

  llvm::SmallString<0> object;
  llvm::raw_svector_ostream stream(object);
  llvm::legacy::PassManager passes;
  if (machine->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::ObjectFile))
    throw InternalError("LLVM cannot write objects for " + target.name);
  passes.run(*module);
  return object;
}

std::string link(llvm::ArrayRef<llvm::SmallString<0>> objects) {
  llvm::SmallString<128> folder;
  if (std::error_code error = llvm::sys::fs::createUniqueDirectory("pliant", folder))
    throw std::system_error(error, "cannot make a temporary folder");
  llvm::scope_exit cleanUp([&] { std::ignore = llvm::sys::fs::remove_directories(folder); });

  std::string output = (folder + "/kernels.so").str();
  std::vector<std::string> words{"ld.lld", "-shared", "--no-undefined", "-s", "-znoexecstack", "--threads=1",
                                 "-o",     output};
  // A model may have no kernels, and the linker wants some input: an empty file reads as an empty script.
  words.insert(words.end(), {"-m", "elf_x86_64", "/dev/null"});
  for (auto [number, object] : llvm::enumerate(objects)) {
    words.push_back((folder + "/" + llvm::Twine(number) + ".o").str());
    if (!(std::ofstream(words.back(), std::ios::binary) << std::string_view(object.str()) << std::flush))
      throw std::system_error(errno, std::generic_category(), "cannot write " + words.back());
  }
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  auto arguments = llvm::map_to_vector(words, [](const std::string &word) { return word.c_str(); });
  if (lld::lldMain(arguments, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode != 0)
    throw InternalError("linking the kernels failed: " + messages);
  auto bytes = llvm::MemoryBuffer::getFile(output);
  if (!bytes)
    throw std::system_error(bytes.getError(), "cannot read " + output);
  return (*bytes)->getBuffer().str();
}

} // namespace

std::string buildLibrary(mlir::ModuleOp code, const Target &target) {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmParser();
  LLVMInitializeX86AsmPrinter();

  auto entries = llvm::to_vector(code.getOps<mlir::func::FuncOp>());
  std::vector<llvm::SmallString<0>> objects(entries.size());
  // LLVM's pool is built without exceptions, so each job's are caught by its own future.
  std::vector<std::packaged_task<void()>> jobs;
  jobs.reserve(entries.size());
  for (size_t i = 0; i < entries.size(); ++i)
    jobs.emplace_back([&, i] { objects[i] = compileEntry(entries[i], target); });
  llvm::DefaultThreadPool pool;
  for (auto &job : jobs)
    pool.async(std::ref(job));
  pool.wait();
  for (auto &job : jobs)
    job.get_future().get();
  return link(objects);
}

} // namespace pliant
