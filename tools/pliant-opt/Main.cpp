// Runs any step or stage of the pipeline on textual IR: pliant-opt --pliant-fuse, or
// pliant-opt --pliant-stage-configure='target=cpu:x86-64-v3'.
#include "compiler/driver/Pipeline.h"
#include "compiler/interpret/InterpretPass.h"

#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

namespace pliant {
namespace {

/// A pass around a plain function, which takes the compile options as its own.
class FunctionPass : public mlir::OperationPass<mlir::ModuleOp> {
public:
  using Function = std::function<void(mlir::ModuleOp, const CompileOptions &)>;

  FunctionPass(std::string flag, std::string summary, Function function)
      : OperationPass(mlir::TypeID::get<FunctionPass>()), flag(std::move(flag)), summary(std::move(summary)),
        function(std::move(function)) {
    for (const pliant::Option &option : allOptions())
      given.push_back(std::make_unique<ListOption<std::string>>(*this, option.flag, llvm::cl::desc(option.help)));
  }

  llvm::StringRef getName() const override { return flag; }
  llvm::StringRef getArgument() const override { return flag; }
  llvm::StringRef getDescription() const override { return summary; }
  void getDependentDialects(mlir::DialectRegistry &registry) const override { registerDialects(registry); }
  std::unique_ptr<Pass> clonePass() const override { return std::make_unique<FunctionPass>(flag, summary, function); }

  void runOnOperation() override {
    try {
      CompileOptions options;
      for (auto [option, texts] : llvm::zip(allOptions(), given))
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

void registerPasses() {
  auto add = [](const std::string &flag, const std::string &summary, const FunctionPass::Function &function) {
    mlir::registerPass([=] { return std::make_unique<FunctionPass>(flag, summary, function); });
  };
  for (const Step &step : pipeline())
    if (!step.summary.empty())
      add("pliant-" + step.name.str(), step.summary.str(), step.run);
  auto stages = stageNames();
  for (llvm::StringRef stage : llvm::drop_begin(stages))
    add("pliant-stage-" + stage.str(), "Every step of the stage '" + stage.str() + "'",
        [stage](mlir::ModuleOp module, const CompileOptions &options) { runStage(stage, module, options); });
  mlir::registerPass(createInterpretPass);
}

} // namespace
} // namespace pliant

int main(int argc, char **argv) {
  pliant::registerPasses();
  mlir::DialectRegistry registry;
  pliant::registerDialects(registry);
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Pliant's passes\n", registry));
}
