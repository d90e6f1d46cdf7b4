#include "compiler/import/Scope.h"

#include "compiler/import/ops/Operators.h"
#include "compiler/ir/Source.h"

#include "llvm/ADT/ScopeExit.h"

namespace pliant::importer {
namespace {

bool definesAny(const NodeDef &node, const llvm::StringSet<> &names) {
  return llvm::any_of(node.outputs, [&](const std::string &output) { return names.contains(output); });
}

/// Adds to `live` every name that those in it depend on, in `graph` or outside it.
void spreadLiveness(const GraphDef &graph, llvm::StringSet<> &live) {
  for (const NodeDef &node : llvm::reverse(graph.nodes)) {
    if (!definesAny(node, live))
      continue;
    for (const std::string &input : node.inputs)
      if (!input.empty())
        live.insert(input);
    for (const GraphDef *subgraph : node.subgraphs()) {
      llvm::StringSet<> captured;
      captured.insert_range(subgraph->outputs);
      spreadLiveness(*subgraph, captured);
      for (const TensorDef &initializer : subgraph->initializers)
        captured.erase(initializer.name);
      for (const InputDef &input : subgraph->inputs)
        captured.erase(input.name);
      for (const NodeDef &inner : subgraph->nodes)
        for (const std::string &output : inner.outputs)
          captured.erase(output);
      live.insert_range(captured.keys());
    }
  }
}

} // namespace

void Scope::define(StringRef name, Tensor tensor) {
  context.emitter.nameValue(tensor.value(), name);
  values.insert_or_assign(name, tensor);
}

Tensor Scope::lookUp(StringRef name) const {
  if (auto found = values.find(name); found != values.end())
    return found->second;
  if (!outer)
    throw InternalError("'" + name.str() + "' was read before it was imported");
  return outer->lookUp(name);
}

void Scope::importNode(const NodeDef &definition) {
  Emitter &emitter = context.emitter;
  Location location = nodeLocation(emitter.getContext(), definition.name, definition.type);
  emitter.setLoc(location);
  try {
    Node node(definition, *this);
    Outputs outputs = findOperator(definition.type)->import(node);
    node.refuseWhatWasNotRead();
    for (auto [position, name] : llvm::enumerate(definition.outputs)) {
      if (!node.wants(position))
        continue;
      std::optional<Tensor> output = position < outputs.size() ? outputs[position] : std::nullopt;
      if (!output)
        refuse("Pliant does not support its output ", std::to_string(position), " ('", name, "')");
      define(name, {emitter, emitter.settle(output->value())});
    }
  } catch (const CertainFault &fault) {
    throw CertainFault(describeNode(location) + ": " + fault.what());
  } catch (const CompileError &error) {
    throw CompileError(describeNode(location) + ": " + error.what());
  }
}

Outputs Scope::importGraph(const GraphDef &graph, ArrayRef<bool> wanted) {
  Emitter &emitter = context.emitter;
  llvm::scope_exit restoreLocation([&, location = emitter.getLoc()] { emitter.setLoc(location); });
  for (auto [name, isWanted] : llvm::zip(graph.outputs, wanted))
    if (isWanted)
      live.insert(name);
  spreadLiveness(graph, live);

  emitter.setLoc(emitter.getUnknownLoc());
  for (const TensorDef &initializer : graph.initializers)
    if (isLive(initializer.name) && !values.contains(initializer.name))
      define(initializer.name, {emitter, context.storage.constant(emitter, initializer)});
  for (const NodeDef &node : graph.nodes)
    if (definesAny(node, live))
      importNode(node);

  Outputs outputs;
  for (auto [name, isWanted] : llvm::zip(graph.outputs, wanted))
    outputs.push_back(isWanted ? std::optional(lookUp(name)) : std::nullopt);
  return outputs;
}

} // namespace pliant::importer
