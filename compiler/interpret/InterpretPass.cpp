#include "compiler/interpret/InterpretPass.h"

#include "compiler/interpret/Interpreter.h"
#include "compiler/ir/Source.h"
#include "compiler/support/Error.h"
#include "compiler/support/Npy.h"

namespace pliant {
namespace {

std::filesystem::path fileOf(const std::string &folder, size_t number) {
  return std::filesystem::path(folder) / (std::to_string(number) + ".npy");
}

Array readArray(mlir::Builder builder, const std::filesystem::path &path) {
  auto file = std::make_shared<NpyArray>(readNpy(path));
  const format::ElementTypeInfo &info = *format::findElementType(file->type);
  unsigned width = info.kind == 'b' ? 1 : 8 * info.size;
  Type element = info.kind == 'u' ? builder.getIntegerType(width, false) : builder.getIntegerType(width);
  if (info.kind == 'f')
    element = width == 64 ? builder.getF64Type() : width == 32 ? builder.getF32Type() : builder.getF16Type();
  return {element, {file->shape.begin(), file->shape.end()}, {file, file->data.data()}};
}

void writeArray(const std::filesystem::path &path, const Array &array) {
  std::string name = formatElement(array.element);
  const auto *info = std::ranges::find(format::kElementTypes, name, &format::ElementTypeInfo::name);
  if (info == format::kElementTypes.end())
    throw CompileError("NumPy has no type " + name);
  std::span<const std::byte> bytes = array.bytes();
  writeNpy(path, {info->type, {array.shape.begin(), array.shape.end()}, {bytes.begin(), bytes.end()}});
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
        arguments.push_back(readArray(mlir::Builder(&getContext()), fileOf(inputs, i)));
      for (auto [i, result] : llvm::enumerate(interpret(function, arguments)))
        writeArray(fileOf(outputs, i), result);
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
