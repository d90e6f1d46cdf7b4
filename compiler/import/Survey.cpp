#include "compiler/import/Survey.h"

#include "compiler/import/Import.h"
#include "compiler/import/MainFunction.h"
#include "compiler/import/Order.h"
#include "compiler/import/Validate.h"
#include "compiler/import/ops/Operators.h"
#include "compiler/ir/Attributes.h"
#include "compiler/ir/Source.h"

namespace pliant {
namespace {

using namespace importer;

/// Takes the inputs that stand for nodes' results out of the graph.
llvm::StringMap<InputDef> takeStandIns(GraphDef &graph) {
  llvm::StringSet<> made;
  for (const NodeDef &node : graph.nodes)
    made.insert_range(node.outputs);
  llvm::StringMap<InputDef> standIns;
  std::erase_if(graph.inputs, [&](const InputDef &input) {
    return made.contains(input.name) && standIns.try_emplace(input.name, input).second;
  });
  return standIns;
}

/// Imports one node at a time, and goes on past those that it refuses.
class Walk {
public:
  Walk(mlir::MLIRContext &context, Storage &storage, InputSizes &sizes, const GraphDef &graph,
       const llvm::StringMap<InputDef> &standIns)
      : main(context, storage, sizes) {
    for (const InputDef &input : graph.inputs)
      addInput(input);
    for (const TensorDef &tensor : graph.initializers)
      initializers[tensor.name] = &tensor;
    for (const NodeDef &node : graph.nodes) {
      GraphDef alone{.nodes = {node}, .outputs = node.outputs};
      std::erase(alone.outputs, "");
      try {
        importAlone(alone);
      } catch (const CompileError &error) {
        refused[alone.outputs.at(0)] = error.what();
        for (const std::string &output : alone.outputs)
          if (auto standIn = standIns.find(output); standIn != standIns.end())
            addInput(standIn->second);
      }
    }
  }

  std::map<std::string, std::string> refused;

private:
  void addInput(const InputDef &input) {
    if (!input.shape)
      return;
    main.addInputs({.inputs = {input}}, {});
    defined.insert(input.name);
  }

  void importAlone(GraphDef &graph) {
    const NodeDef &node = graph.nodes.front();
    if (!findOperator(node.type))
      refuse("Pliant lacks the operator");
    validateOpset(node);
    for (StringRef input : namesReadBy(node)) {
      if (const TensorDef *tensor = initializers.lookup(input))
        graph.initializers.push_back(*tensor);
      else if (!input.empty() && !defined.contains(input))
        refuse("the rank of its input '", input, "' is unknown");
    }
    const mlir::OpBuilder::InsertionGuard guard(main.emitter);
    const Data outputs = main.scope.importGraph(graph, SmallVector<bool>(graph.outputs.size(), true));
    // A node whose rank depends on a size leaves its results in the scopes of a fork.
    for (auto [name, output] : llvm::zip_equal(graph.outputs, outputs)) {
      main.scope.define(name, output.value());
      defined.insert(name);
    }
  }

  MainFunction main;
  llvm::StringMap<const TensorDef *> initializers;
  llvm::StringSet<> defined;
};

} // namespace

Survey surveyOnnx(mlir::MLIRContext &context, const std::filesystem::path &path) {
  Storage storage(path);
  ModelDef model = parseModel(storage.modelBytes(), "the model");
  const llvm::StringMap<InputDef> standIns = takeStandIns(model.graph);
  Survey survey;
  try {
    mlir::OwningOpRef<mlir::ModuleOp> module = importParsed(context, storage, model, "the model", {}, false);
    auto main = module->lookupSymbol<mlir::func::FuncOp>(kMainFunction);
    for (auto [number, type] : llvm::enumerate(main.getResultTypes())) {
      if (main.getResultAttr(number, kPortRankAttr))
        continue;
      std::vector<int64_t> &shape = survey.outputShapes[model.graph.outputs[number]];
      for (Dim size : llvm::cast<graph::TensorType>(type).getShape())
        shape.push_back(size.constant().value_or(-1));
    }
    return survey;
  } catch (const CompileError &error) {
    survey.refusal = error.what();
  }
  // What was refused may make sense once more sizes are known to be equal.
  InputSizes sizes(DimNames::Hint);
  do
    survey.refusedNodes = Walk(context, storage, sizes, model.graph, standIns).refused;
  while (sizes.hasFoundMore());
  return survey;
}

} // namespace pliant
