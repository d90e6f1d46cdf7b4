#include "compiler/codegen/Object.h"

#include "compiler/codegen/InnerLoops.h"
#include "compiler/support/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <mutex>

namespace pliant {
namespace {

void initializeBackEnds() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmParser();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmParser();
  LLVMInitializeAArch64AsmPrinter();
  // The inner loops have had this pass by then, and the back ends take no other switch for it.
  llvm::cl::getRegisteredOptions().at("disable-lsr")->addOccurrence(0, "", "true");
}

/// Each thread keeps its own, since setting one up takes as long as compiling a small kernel.
llvm::TargetMachine &machineFor(const Target &target) {
  thread_local llvm::StringMap<std::unique_ptr<llvm::TargetMachine>> machines;
  std::string features = "+" + llvm::join(target.features, ",+");
  std::unique_ptr<llvm::TargetMachine> &machine = machines[target.triple + features];
  if (machine)
    return *machine;
  static std::once_flag once;
  std::call_once(once, initializeBackEnds);
  llvm::Triple triple(target.triple);
  std::string error;
  const llvm::Target *backend = llvm::TargetRegistry::lookupTarget(triple, error);
  if (!backend)
    throw InternalError(error);
  machine.reset(
      backend->createTargetMachine(triple, triple.isX86() ? "x86-64" : "generic", features, {}, llvm::Reloc::PIC_));
  return *machine;
}

void optimize(llvm::Module &module, llvm::TargetMachine &machine, std::string_view pipeline) {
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
  llvm::cantFail(builder.parsePassPipeline(passes, pipeline));
  llvm::FunctionPassManager last;
  addInnerLoopPasses(last);
  passes.addPass(llvm::createModuleToFunctionPassAdaptor(std::move(last)));
  passes.run(module, modules);
}

} // namespace

std::string compileObject(llvm::Module &module, const Target &target, std::string_view passes) {
  llvm::TargetMachine &machine = machineFor(target);
  module.setTargetTriple(machine.getTargetTriple());
  module.setDataLayout(machine.createDataLayout());
  for (llvm::Function &function : module)
    if (!function.isDeclaration()) {
      function.addFnAttr("tune-cpu", "generic");
      function.addFnAttr("no-builtins");
      function.addFnAttr(llvm::Attribute::NoUnwind);
      function.setAlignment(llvm::Align(64));
    }
  optimize(module, machine, passes);

  llvm::SmallString<0> object;
  llvm::raw_svector_ostream stream(object);
  llvm::legacy::PassManager emit;
  if (machine.addPassesToEmitFile(emit, stream, nullptr, llvm::CodeGenFileType::ObjectFile))
    throw InternalError("LLVM cannot write objects for " + target.name);
  emit.run(module);
  return std::string(object);
}

} // namespace pliant
