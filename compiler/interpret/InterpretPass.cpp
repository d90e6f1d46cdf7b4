#include "compiler/interpret/InterpretPass.h"

#include "compiler/interpret/Interpreter.h"
#include "compiler/ir/Source.h"
#include "compiler/support/Error.h"

namespace pliant {
namespace {

std::filesystem::path fileOf(const std::string &folder, size_t number) {
  return std::filesystem::path(folder) / (std::to_string(number) + ".npy");
}

class InterpretPass : public mlir::PassWrapper<InterpretPass, mlir::OperationPass<mlir::ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(InterpretPass)

  InterpretPass() = default;
  InterpretPass(const InterpretPass &other) : PassWrapper(other) {}

  StringRef getArgument() const override { return "pliant-interpret"; }
  StringRef getDescription() const override { return "Run the main function on the reference interpreter"; }

private:
  void runOnOperation() override {
    try {
      mlir::func::FuncOp function = mainOf(getOperation());
      SmallVector<Array> arguments;
      for (size_t i = 0; i < function.getNumArguments(); ++i)
        arguments.push_back(Array::fromNpy(&getContext(), readNpy(fileOf(inputs, i))));
      for (auto [i, result] : llvm::enumerate(interpret(function, arguments)))
        writeNpy(fileOf(outputs, i), result.toNpy());
      markAllAnalysesPreserved();
    } catch (const std::exception &error) {
      mlir::emitError(getOperation().getLoc(), error.what());
      signalPassFailure();
    }
  }

  Option<std::string> inputs{*this, "inputs", llvm::cl::desc("The folder that holds the inputs")};
  Option<std::string> outputs{*this, "outputs", llvm::cl::desc("The folder that the outputs go to")};
};

} // namespace

std::unique_ptr<mlir::Pass> createInterpretPass() { return std::make_unique<InterpretPass>(); }

} // namespace pliant
