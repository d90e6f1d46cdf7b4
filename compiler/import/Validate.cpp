#include "compiler/import/Validate.h"

#include "compiler/import/ops/Operators.h"

#include "llvm/ADT/StringExtras.h"

namespace pliant::importer {
namespace {

std::string describe(const NodeDef &node) { return node.type + " (node '" + node.name + "')"; }

/// Maps each missing operator to the first node that uses it.
void findMissing(const GraphDef &graph, std::map<std::string, std::string> &missing) {
  for (const NodeDef &node : graph.nodes) {
    if (!node.isCall && !findOperator(node.type))
      missing.emplace(node.type, describe(node));
    for (const GraphDef *subgraph : node.subgraphs())
      findMissing(*subgraph, missing);
  }
}

void refuseMissingOperators(const GraphDef &graph, const std::string &name) {
  std::map<std::string, std::string> missing;
  findMissing(graph, missing);
  // Their weights are shuffled for one CPU's vectors, whose width the file does not say.
  bool isForOneCpu = llvm::any_of(llvm::make_first_range(missing),
                                  [](StringRef type) { return type.starts_with("com.microsoft.nchwc."); });
  if (!missing.empty())
    refuse(name, " uses ", std::ssize(missing), missing.size() == 1 ? " operator" : " operators",
           " that Pliant lacks: ", llvm::join(llvm::make_second_range(missing), ", "),
           isForOneCpu ? ". ONNX Runtime saved this file for one kind of CPU: use the original model, or save it with "
                         "graph_optimization_level ORT_ENABLE_EXTENDED"
                       : "");
}

/// The names that one graph has defined so far.
struct Definitions {
  const GraphDef &graph;
  const Definitions *outer;
  llvm::StringSet<> names;

  bool has(StringRef name) const { return names.contains(name) || (outer && outer->has(name)); }

  /// Why `name` cannot be read.
  std::string explain(const std::string &name) const {
    for (const NodeDef &node : graph.nodes)
      if (!name.empty() && llvm::is_contained(node.outputs, name))
        return "before node '" + node.name + "' can define it: the graph has a cycle";
    return outer ? outer->explain(name) : "but nothing defines it";
  }
};

void validateNames(const GraphDef &graph, const Definitions *outer) {
  Definitions defined{graph, outer};
  for (const TensorDef &initializer : graph.initializers)
    if (!defined.names.insert(initializer.name).second)
      refuse("two initializers are named '", initializer.name, "'");
  llvm::StringSet<> inputs;
  for (const InputDef &input : graph.inputs) {
    if (input.name.empty())
      refuse("an input of the graph has no name");
    if (!inputs.insert(input.name).second)
      refuse("two inputs are named '", input.name, "'");
    defined.names.insert(input.name);
  }
  for (const NodeDef &node : graph.nodes) {
    validateOpset(node);
    for (const std::string &input : node.inputs)
      if (!input.empty() && !defined.has(input))
        refuse(describe(node), ": reads '", input, "' ", defined.explain(input));
    for (const GraphDef *subgraph : node.subgraphs())
      validateNames(*subgraph, node.isCall ? nullptr : &defined);
    for (const std::string &output : node.outputs)
      if (!output.empty() && ((outer && outer->has(output)) || !defined.names.insert(output).second))
        refuse(describe(node), ": defines '", output, "', which is already defined");
  }
  for (const std::string &output : graph.outputs)
    if (output.empty() || !defined.has(output))
      refuse("the graph gives '", output, "' as an output ", defined.explain(output));
}

} // namespace

void validateOpset(const NodeDef &node) {
  constexpr int64_t kNewestClassicalOpset = 5;
  int64_t newest = node.type.starts_with("ai.onnx.ml.") ? kNewestClassicalOpset : kNewestOpset;
  if (node.opset > newest)
    refuse(describe(node), ": uses opset ", node.opset, ", and the newest that Pliant knows is ", newest);
  if (node.opset < 1 && !node.isCall && !StringRef(node.type).contains('.'))
    refuse(describe(node), ": is a standard operator, but the model names no opset for those");
}

void validateModel(const ModelDef &model, const std::string &name) {
  refuseMissingOperators(model.graph, name);
  if (model.graph.outputs.empty())
    refuse(name, " has no outputs");
  validateNames(model.graph, nullptr);
}

} // namespace pliant::importer
