// Runs any step, stage or task on textual IR: pliant-opt --pliant-fuse, or
// pliant-opt --pliant-stage-configure='target=cpu:x86-64-v3'.
#include "compiler/driver/Pipeline.h"
#include "compiler/driver/Plugins.h"
#include "compiler/host/EmitC.h"
#include "compiler/host/Llvm.h"
#include "compiler/interpret/InterpretPass.h"
#include "compiler/support/Error.h"
#include "compiler/support/Spelling.h"
#include "tools/pliant-opt/Methods.h"

#include "mlir/Dialect/EmitC/IR/EmitC.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

namespace pliant {
namespace {

const std::vector<Option> &declared() {
  static const std::vector<Option> options = optionsOf(allProviders());
  return options;
}

/// A pass around a plain function, which takes the compile options as its own.
class FunctionPass : public mlir::OperationPass<mlir::ModuleOp> {
public:
  using Function = std::function<void(mlir::ModuleOp, const CompileOptions &)>;

  FunctionPass(std::string flag, std::string summary, Function function)
      : OperationPass(mlir::TypeID::get<FunctionPass>()), flag(std::move(flag)), summary(std::move(summary)),
        function(std::move(function)) {
    for (const pliant::Option &option : declared())
      given.push_back(std::make_unique<ListOption<std::string>>(*this, option.flag, llvm::cl::desc(option.help)));
  }

  llvm::StringRef getName() const override { return flag; }
  llvm::StringRef getArgument() const override { return flag; }
  llvm::StringRef getDescription() const override { return summary; }
  void getDependentDialects(mlir::DialectRegistry &registry) const override {
    registerDialects(registry);
    registry.insert<mlir::emitc::EmitCDialect>();
  }
  std::unique_ptr<Pass> clonePass() const override { return std::make_unique<FunctionPass>(flag, summary, function); }

  mlir::LogicalResult initializeOptions(StringRef text,
                                        llvm::function_ref<mlir::LogicalResult(const llvm::Twine &)> fail) override {
    Texts flags;
    for (const pliant::Option &option : declared())
      flags.push_back(option.flag);
    for (StringRef word : llvm::split(text, ' '))
      if (StringRef name = word.split('=').first; word.contains('=') && !llvm::is_contained(flags, name))
        return fail(noSuchName("option", name, flags));
    return OperationPass::initializeOptions(text, fail);
  }

  void runOnOperation() override {
    try {
      CompileOptions options;
      for (auto [option, texts] : llvm::zip(declared(), given))
        for (const std::string &text : *texts)
          option.apply(options, text);
      function(getOperation(), options);
    } catch (const std::exception &error) {
      mlir::emitError(getOperation().getLoc(), error.what());
      signalPassFailure();
    }
  }

private:
  std::string flag, summary;
  Function function;
  std::vector<std::unique_ptr<ListOption<std::string>>> given;
};

/// Replaces the module's contents by a module for each target, with its host program.
template <LoweredHost (*Lower)(const HostInterface &, const NativeNames &)>
void lowerHost(mlir::ModuleOp module, const CompileOptions &) {
  std::vector<mlir::OwningOpRef<mlir::ModuleOp>> programs;
  for (StringRef target : targetsOf(module))
    programs.push_back(Lower(HostInterface(module), {"pliant", target.str()}).module);
  module.getBody()->clear();
  for (auto &program : programs)
    module.push_back(program.release());
}

/// Where tasks share a step's or a stage's name, the flag is the first task's.
void registerPasses() {
  llvm::StringSet<> taken;
  auto add = [&](const std::string &flag, const std::string &summary, const FunctionPass::Function &function) {
    if (taken.insert(flag).second)
      mlir::registerPass([=] { return std::make_unique<FunctionPass>(flag, summary, function); });
  };
  for (const Task &task : registry().tasks()) {
    for (const Step &step : task.steps) {
      if (!step.summary.empty())
        add("pliant-" + step.name, step.summary, step.run);
      add("pliant-stage-" + step.stage, "Every step of the stage '" + step.stage + "'",
          [task, stage = step.stage](mlir::ModuleOp module, const CompileOptions &options) {
            task.runStage(stage, module, options);
          });
    }
    add("pliant-task-" + task.name, "The stages of this task that the IR has not been through",
        [task](mlir::ModuleOp module, const CompileOptions &options) {
          Texts stages = task.stages();
          for (const std::string &stage : llvm::drop_begin(stages, task.findStage(stageOf(module)) + 1))
            task.runStage(stage, module, options);
        });
  }
  add("pliant-host-to-emitc", "Lower the host program to the EmitC dialect", lowerHost<lowerToEmitC>);
  add("pliant-host-to-llvm", "Lower the host program to the LLVM dialect", lowerHost<lowerToLlvm>);
  add("pliant-list-methods", "Print the instructions, and the legal ways to compute each contraction", listMethods);
  mlir::registerPass(createInterpretPass);
}

} // namespace
} // namespace pliant

int main(int argc, char **argv) {
  // Declared so that the parser accepts it, and --help shows it.
  static llvm::cl::list<std::string> plugins("plugin", llvm::cl::value_desc("FILE.so"),
                                             llvm::cl::desc("Load a library of more tasks and extensions"));
  try {
    pliant::loadPlugins({argv + 1, argv + argc});
  } catch (const pliant::CompileError &error) {
    llvm::errs() << "error: " << error.what() << "\n";
    return 1;
  }
  pliant::registerPasses();
  mlir::DialectRegistry registry;
  pliant::registerDialects(registry);
  const auto [input, output] = mlir::registerAndParseCLIOptions(argc, argv, "Pliant's passes\n", registry);
  if (std::error_code ignored; std::filesystem::equivalent(input, output, ignored)) {
    llvm::errs() << "error: writing " << output << " would replace the input, " << input << "\n";
    return 1;
  }
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, input, output, registry));
}
