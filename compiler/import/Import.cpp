#include "compiler/import/Import.h"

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
  ModelDef model = parseModel(storage.modelBytes(), name);
  validateModel(model, name);

  MainFunction main(context, storage);
  main.addInputs(model.graph, options);
  Data outputs = main.scope.importGraph(model.graph, SmallVector<bool>(model.graph.outputs.size(), true));
  NodeOutputs nodes;
  if (listsNodes)
    listNodes(model.graph, nodes);
  storage.requireUnchanged();
  return main.finish(model, outputs, options, listsNodes ? &nodes : nullptr);
}

} // namespace pliant
