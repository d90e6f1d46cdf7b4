#include "compiler/import/Import.h"

#include "compiler/import/Inputs.h"
#include "compiler/import/State.h"
#include "compiler/import/Validate.h"
#include "compiler/ir/Source.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SHA256.h"

namespace pliant {
namespace {

using namespace importer;

mlir::DictionaryAttr describeSource(mlir::Builder &builder, const ModelDef &model, StringRef bytes) {
  mlir::NamedAttrList metadata, source;
  for (const auto &[key, value] : model.metadata)
    metadata.append(key, builder.getStringAttr(value));
  source.append("metadata", metadata.getDictionary(builder.getContext()));
  std::string hash = llvm::toHex(llvm::SHA256::hash(llvm::arrayRefFromStringRef(bytes)), /*LowerCase=*/true);
  source.append("sha256", builder.getStringAttr(hash));
  return source.getDictionary(builder.getContext());
}

/// Most nodes of a shape chain leave ops that nothing reads, and so does every weight that only Shape looks at.
void eraseDeadOps(mlir::Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    for (mlir::Region &region : op.getRegions())
      eraseDeadOps(region.front());
    if (mlir::isOpTriviallyDead(&op))
      op.erase();
  }
}

void listNodes(mlir::Builder &builder, const GraphDef &graph, std::map<std::string, mlir::NamedAttribute> &nodes) {
  for (const NodeDef &node : graph.nodes) {
    auto output = llvm::find_if(node.outputs, [](const std::string &name) { return !name.empty(); });
    if (!node.name.empty() && output != node.outputs.end())
      nodes.emplace(node.name, builder.getNamedAttr(node.name, builder.getStringAttr(*output)));
    for (const GraphDef *subgraph : node.subgraphs())
      listNodes(builder, *subgraph, nodes);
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

  context.loadDialect<graph::GraphDialect, mlir::func::FuncDialect>();
  Emitter emitter(mlir::UnknownLoc::get(&context), &context);
  mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(emitter.getLoc());
  emitter.setInsertionPointToEnd(module->getBody());
  auto main = mlir::func::FuncOp::create(emitter, kMainFunction, emitter.getFunctionType({}, {}));
  mlir::Block &entry = *main.addEntryBlock();
  emitter.setInsertionPointToEnd(&entry);

  ImportContext shared{emitter, storage};
  Scope scope(shared, nullptr);
  SmallVector<mlir::DictionaryAttr> outputPorts, inputPorts = importInputs(model.graph, options, entry, scope);
  SmallVector<Value> results;
  Data outputs = scope.importGraph(model.graph, SmallVector<bool>(model.graph.outputs.size(), true));
  for (auto [port, datum] : llvm::zip(model.graph.outputs, outputs)) {
    Tensor output = tensorOf(datum.value(), "output '" + port + "'");
    results.push_back(encode(output).value());
    outputPorts.push_back(describePort(emitter, port, output.dataType()));
  }
  mlir::func::ReturnOp::create(emitter, results);
  eraseDeadOps(entry);

  main.setType(emitter.getFunctionType(entry.getArgumentTypes(), mlir::ValueRange(results).getTypes()));
  main.setAllArgAttrs(inputPorts);
  main.setAllResultAttrs(outputPorts);
  declareState(main, options.states);
  (*module)->setAttr(kSourceAttr, describeSource(emitter, model, storage.modelBytes()));
  if (listsNodes) {
    std::map<std::string, mlir::NamedAttribute> nodes;
    listNodes(emitter, model.graph, nodes);
    (*module)->setAttr(kNodesAttr, emitter.getDictionaryAttr(llvm::to_vector(llvm::make_second_range(nodes))));
  }
  return module;
}

} // namespace pliant
