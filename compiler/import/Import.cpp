#include "compiler/import/Import.h"

#include "compiler/import/Labels.h"
#include "compiler/import/MainFunction.h"
#include "compiler/import/Validate.h"

namespace pliant {
namespace {

using namespace importer;

void listNodes(const GraphDef &graph, NodeOutputs &nodes) {
  for (const NodeDef &node : graph.nodes) {
    auto output = llvm::find_if(node.outputs, [](const std::string &name) { return !name.empty(); });
    if (!node.name.empty() && output != node.outputs.end())
      nodes.emplace(node.name, *output);
    for (const GraphDef *subgraph : node.subgraphs())
      listNodes(*subgraph, nodes);
  }
}

struct FileFinder {
  void visit(const TensorDef &tensor) {
    if (const auto *span = std::get_if<FileSpan>(&tensor.data); span && span->location)
      files.insert(storage.locate(*span, "tensor '" + tensor.name + "'"));
    for (const TensorDef &part : tensor.sparse)
      visit(part);
  }

  void visit(const GraphDef &graph) {
    for (const TensorDef &tensor : graph.initializers)
      visit(tensor);
    for (const NodeDef &node : graph.nodes) {
      for (const auto &[name, attribute] : node.attributes)
        if (const auto *tensor = std::get_if<TensorDef>(&attribute))
          visit(*tensor);
      for (const GraphDef *subgraph : node.subgraphs())
        visit(*subgraph);
    }
  }

  Storage storage;
  std::set<std::filesystem::path> files;
};

Data importInto(MainFunction &main, const ModelDef &model, const ShapeOptions &options) {
  main.addInputs(model.graph, options);
  return main.scope.importGraph(model.graph, SmallVector<bool>(model.graph.outputs.size(), true));
}

} // namespace

Paths externalDataOf(const std::filesystem::path &path) {
  FileFinder finder{Storage(path)};
  finder.visit(parseModel(finder.storage.modelBytes(), path.filename().string()).graph);
  return {finder.files.begin(), finder.files.end()};
}

mlir::OwningOpRef<mlir::ModuleOp> importOnnx(mlir::MLIRContext &context, const std::filesystem::path &path,
                                             const ShapeOptions &options, bool listsNodes) {
  if (path.empty())
    refuse("the model's path is empty");
  Storage storage(path);
  std::string name = path.filename().string();
  return importParsed(context, storage, parseModel(storage.modelBytes(), name), name, options, listsNodes);
}

mlir::OwningOpRef<mlir::ModuleOp> importParsed(mlir::MLIRContext &context, Storage &storage, ModelDef model,
                                               const std::string &name, const ShapeOptions &options, bool listsNodes) {
  validateModel(model, name);
  Labels labels(model.graph);

  NodeOutputs nodes;
  if (listsNodes)
    listNodes(model.graph, nodes);

  // A state must know the sizes of its tensors before the first run: each is a number, or is named as in another input.
  if (!options.states.empty()) {
    InputSizes sizes(DimNames::Hint);
    MainFunction trial(context, storage, sizes);
    importInto(trial, model, options);
    sizes.declareRequired(model.graph, options);
  }
  for (InputSizes sizes(options.states.empty() ? options.dimNames : DimNames::Promise);;) {
    try {
      MainFunction main(context, storage, sizes);
      Data outputs = importInto(main, model, options);
      storage.requireUnchanged();
      if (!sizes.hasFoundMore()) {
        mlir::OwningOpRef<mlir::ModuleOp> module = main.finish(model, outputs, options, listsNodes ? &nodes : nullptr);
        labels.describeOutputs(*module);
        return module;
      }
    } catch (const CompileError &) {
      // What was refused may make sense once more sizes are known to be equal.
      if (!sizes.hasFoundMore())
        throw;
    }
  }
}

} // namespace pliant
