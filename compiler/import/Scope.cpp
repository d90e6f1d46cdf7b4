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

void Scope::define(StringRef name, const Datum &datum) {
  Datum &defined = values[name] = datum;
  if (auto *tensor = std::get_if<Tensor>(&defined)) {
    context.emitter.nameValue(tensor->value(), name);
    *tensor = tensor->labelled(tensor->dataType());
  }
}

const Datum &Scope::lookUp(StringRef name) const {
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
  // Each loop imports its body a few times over, to learn which sizes change.
  if (++context.nodesImported > 4 * kMostNodes)
    refuse("its loops nest too deeply: importing them takes more than ", 4 * kMostNodes, " nodes");
  try {
    Node node(definition, *this);
    Data outputs = (definition.isCall ? callOperator() : *findOperator(definition.type)).import(node);
    node.refuseWhatWasNotRead();
    for (auto [position, name] : llvm::enumerate(definition.outputs)) {
      if (!node.wants(position))
        continue;
      std::optional<Datum> output = position < outputs.size() ? outputs[position] : std::nullopt;
      if (!output)
        refuse("Pliant does not support its output ", std::to_string(position), " ('", name, "')");
      if (auto *tensor = std::get_if<Tensor>(&*output))
        *tensor = Tensor(emitter, emitter.settle(tensor->value())).labelled(node.labelled(*tensor).dataType());
      define(name, *output);
    }
  } catch (const CertainFault &fault) {
    throw CertainFault(describeNode(location) + ": " + fault.what());
  } catch (const CompileError &error) {
    throw CompileError(describeNode(location) + ": " + error.what());
  }
}

Data Scope::importGraph(const GraphDef &graph, ArrayRef<bool> wanted) {
  Emitter &emitter = context.emitter;
  llvm::scope_exit restoreLocation([&, location = emitter.getLoc()] { emitter.setLoc(location); });
  for (auto [name, isWanted] : llvm::zip(graph.outputs, wanted))
    if (isWanted)
      live.insert(name);
  spreadLiveness(graph, live);

  emitter.setLoc(emitter.getUnknownLoc());
  for (const TensorDef &initializer : graph.initializers)
    if (isLive(initializer.name) && !values.contains(initializer.name))
      define(initializer.name, context.storage.constant(emitter, initializer));
  for (const NodeDef &node : graph.nodes)
    if (definesAny(node, live))
      importNode(node);

  Data outputs;
  for (auto [name, isWanted] : llvm::zip(graph.outputs, wanted))
    outputs.push_back(isWanted ? std::optional(lookUp(name)) : std::nullopt);
  return outputs;
}

} // namespace pliant::importer
