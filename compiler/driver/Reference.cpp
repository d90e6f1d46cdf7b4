#include "compiler/driver/Reference.h"

#include "compiler/driver/Pipeline.h"
#include "compiler/import/Import.h"
#include "compiler/interpret/Interpreter.h"
#include "compiler/ir/Source.h"
#include "compiler/support/Error.h"

namespace pliant {
namespace {

using mlir::func::CallOp;
using mlir::func::FuncOp;

std::string nameOf(mlir::DictionaryAttr port) { return port.getAs<mlir::StringAttr>(kPortNameAttr).str(); }

SmallVector<Array> argumentsFor(FuncOp main, const Reference::Inputs &inputs) {
  SmallVector<Array> arguments;
  for (mlir::BlockArgument argument : main.getArguments()) {
    mlir::DictionaryAttr port = main.getArgAttrDict(argument.getArgNumber());
    auto given = inputs.find(nameOf(port));
    if (given == inputs.end() ||
        format::findElementType(given->second.type)->name != portElementName(port, typeOf(argument)))
      throw CompileError("the source needs an input '" + nameOf(port) + "' of type " +
                         portElementName(port, typeOf(argument)));
    arguments.push_back(Array::fromNpy(main.getContext(), given->second));
  }
  return arguments;
}

} // namespace

struct Reference::State {
  CompileOptions options;
  mlir::MLIRContext context;
  mlir::OwningOpRef<mlir::ModuleOp> module;
};

Reference::Reference(const std::filesystem::path &source, const CompileOptions &options)
    : state(std::make_unique<State>()) {
  state->options = options;
  mlir::DialectRegistry registry;
  registerDialects(registry);
  state->context.appendDialectRegistry(registry);
  state->context.loadAllAvailableDialects();
  state->module = importOnnx(state->context, source, options);
}

Reference::~Reference() = default;

std::string Reference::sha256() const {
  return state->module.get()->getAttrOfType<mlir::DictionaryAttr>(kSourceAttr).getAs<mlir::StringAttr>("sha256").str();
}

std::vector<std::pair<std::string, NpyArray>> Reference::run(const Inputs &inputs) const {
  FuncOp main = mainOf(state->module.get());
  std::vector<std::pair<std::string, NpyArray>> outputs;
  for (auto [number, result] : llvm::enumerate(interpret(main, argumentsFor(main, inputs)))) {
    mlir::DictionaryAttr port = main.getResultAttrDict(number);
    NpyArray &array = outputs.emplace_back(nameOf(port), result.toNpy()).second;
    array.type =
        format::findElementType(portElementName(port, cast<graph::TensorType>(main.getResultTypes()[number])))->type;
  }
  return outputs;
}

std::vector<KernelResult> Reference::trace(const Inputs &inputs) const {
  mlir::OwningOpRef<mlir::ModuleOp> planned = state->module->clone();
  for (StringRef stage : {"optimize", "plan"})
    runStage(stage, planned.get(), state->options);
  FuncOp main = mainOf(planned.get());
  llvm::DenseMap<Operation *, size_t> numbers;
  main.walk([&](CallOp call) { numbers.try_emplace(call, numbers.size()); });
  mlir::SymbolTable functions(planned.get());
  std::vector<KernelResult> results;
  interpret(main, argumentsFor(main, inputs), [&](CallOp call, const Array &result) {
    results.push_back(
        {numbers[call], result.toNpy(), !functions.lookup<FuncOp>(call.getCallee()).getOps<graph::InsertOp>().empty()});
  });
  return results;
}

} // namespace pliant
