#include "compiler/import/Scope.h"

#include "compiler/import/Branch.h"
#include "compiler/import/InputSizes.h"
#include "compiler/import/Overflow.h"
#include "compiler/import/ops/Operators.h"
#include "compiler/ir/Source.h"
#include "compiler/ir/Symbols.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/SaveAndRestore.h"

namespace pliant::importer {
namespace {

constexpr int64_t kMostImports = 4 * kMostNodes;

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

/// For a node that calls one of the model's functions.
Data callFunction(Node &node) {
  auto arguments = llvm::map_to_vector(llvm::seq(node.inputCount()), [&](size_t input) { return node.datum(input); });
  return node.inlineGraph("body", arguments);
}

/// Whether a node has computed this output, and not just taken it from a value that has a name.
bool isNew(Tensor output) {
  Value source = output.value();
  while (llvm::isa_and_present<graph::ReshapeOp, graph::TransposeOp, graph::SliceOp>(source.getDefiningOp()))
    source = source.getDefiningOp()->getOperand(0);
  return !output.emitter().isNamed(source);
}

} // namespace

void Scope::define(StringRef name, const Datum &datum) {
  Datum &defined = values[name] = datum;
  if (auto *tensor = std::get_if<Tensor>(&defined)) {
    context.emitter.nameValue(tensor->value(), name);
    *tensor = tensor->labelled(tensor->dataType());
  }
}

const Datum *Scope::find(StringRef name) const {
  auto found = values.find(name);
  return found != values.end() ? &found->second : outer ? outer->find(name) : nullptr;
}

const Datum &Scope::lookUp(StringRef name) const {
  if (const Datum *datum = find(name))
    return *datum;
  throw InternalError("'" + name.str() + "' was read before it was imported");
}

const NodeDef *Scope::afterWeights(StringRef name) const {
  return values.contains(name) || !outer ? makersAfterWeights.lookup(name) : outer->afterWeights(name);
}

bool Scope::followsWeights(const NodeDef &definition) const {
  if (llvm::any_of(definition.inputs, [&](const std::string &name) { return afterWeights(name); }))
    return true;
  if (!llvm::is_contained({"MatMul", "Gemm", "Conv", "ConvTranspose"}, definition.type) || definition.isCall)
    return false;
  const auto *weights = std::get_if<Tensor>(&lookUp(definition.inputs[1]));
  return weights && dependsOnConstantsAlone(weights->value());
}

void Scope::importNode(const NodeDef &definition) {
  Emitter &emitter = context.emitter;
  Location location = nodeLocation(emitter.getContext(), definition.name, definition.type);
  emitter.setLoc(location);
  // Each loop imports its body a few times over, to learn which sizes change.
  if (++context.nodesImported > kMostImports)
    refuse("its loops or branches nest too deeply: importing them takes more than ", kMostImports, " nodes");
  try {
    Node node(definition, *this);
    Data outputs = definition.isCall ? callFunction(node) : findOperator(definition.type)->import(node);
    node.refuseWhatWasNotRead();
    bool follows = followsWeights(definition);
    // A softmax in f32 for a model in 16 bits stays unrounded as well, or it would not be seen to be an attention.
    if (const NodeDef *maker = definition.type == "Cast" ? afterWeights(definition.inputs[0]) : nullptr;
        maker && maker->type == "Softmax" && !definition.isCall && node.input(0).element().isF32())
      if (DataType type = node.dataType("to"); type == DataType::Float16 || type == DataType::BFloat16)
        outputs[0] = node.input(0).labelled(type);
    for (auto [position, name] : llvm::enumerate(definition.outputs)) {
      if (!node.wants(position))
        continue;
      std::optional<Datum> output = position < outputs.size() ? outputs[position] : std::nullopt;
      if (!output)
        refuse("Pliant does not support its output ", std::to_string(position), " ('", name, "')");
      if (auto *tensor = std::get_if<Tensor>(&*output))
        *tensor = finishResult(node.labelled(*tensor), Origin::Onnx, isNew(*tensor), follows);
      if (follows)
        makersAfterWeights[name] = &definition;
      define(name, *output);
    }
  } catch (const TypesDiffer &error) {
    throw TypesDiffer(describeNode(location) + ": " + error.what(), error.condition);
  } catch (const CertainFault &fault) {
    throw CertainFault(describeNode(location) + ": " + fault.what());
  } catch (const CompileError &error) {
    throw CompileError(describeNode(location) + ": " + error.what());
  }
}

void Scope::markLive(const GraphDef &graph, ArrayRef<bool> wanted) {
  for (auto [name, isWanted] : llvm::zip(graph.outputs, wanted))
    if (isWanted)
      live.insert(name);
  spreadLiveness(graph, live);
}

Data Scope::importBranch(const GraphDef &graph, ArrayRef<bool> wanted) {
  InputSizes::Branch sizes(context.emitter, graph);
  markLive(graph, wanted);
  // A scope in between holds what the branch reads from outside, so that its own initializers still hide those names.
  Scope adopted(context, outer);
  SmallVector<StringRef> names(live.keys());
  llvm::sort(names);
  for (StringRef name : names)
    if (const auto *tensor = std::get_if<Tensor>(outer->find(name)))
      if (Tensor own = sizes.adopt(*tensor); own.value() != tensor->value())
        adopted.define(name, own);
  llvm::SaveAndRestore<const Scope *> between(outer, &adopted);
  return importGraph(graph, wanted);
}

Data Scope::importGraph(const GraphDef &graph, ArrayRef<bool> wanted) {
  markLive(graph, wanted);
  Emitter &emitter = context.emitter;
  llvm::scope_exit restoreLocation([&, location = emitter.getLoc()] { emitter.setLoc(location); });

  emitter.setLoc(emitter.getUnknownLoc());
  for (const TensorDef &initializer : graph.initializers)
    if (isLive(initializer.name) && !values.contains(initializer.name))
      define(initializer.name, context.storage.constant(emitter, initializer));
  return importFrom(0, graph, wanted);
}

/// Ranks are static, so after an If whose arms differ in rank, each arm gets its own copy of the rest of the graph.
Data Scope::fork(size_t first, Dim condition, const GraphDef &graph, ArrayRef<bool> wanted) {
  auto arm = [&](bool) {
    try {
      return Scope(*this).importFrom(first, graph, wanted);
    } catch (const TypesDiffer &) {
      throw;
    } catch (const CompileError &error) {
      // The rest often makes sense at only one of the ranks.
      if (context.nodesImported > kMostImports)
        throw;
      throw CertainFault(error.what());
    }
  };
  // Copies multiply, so each costs a good share of the limit.
  context.nodesImported += kMostImports / 64;
  return branch(context.emitter, condition, arm, graph.outputs, outer ? UnequalRanks::Throw : UnequalRanks::Pad);
}

/// Nothing if the copies would be too many, or if the ranks would differ where they cannot. Runs for which the
/// condition holds are then stopped.
std::optional<Data> Scope::forkByRank(size_t first, Dim condition, const GraphDef &graph, ArrayRef<bool> wanted) {
  constexpr size_t kMostCopiedNodes = 4096;
  bool isCostly = context.rankForks > 0 && (graph.nodes.size() - first) << (context.rankForks + 1) > kMostCopiedNodes;
  if (isCostly || context.nodesImported > kMostImports / 2)
    return std::nullopt;
  llvm::SaveAndRestore inside(context.rankForks, context.rankForks + 1);
  try {
    return fork(first, condition, graph, wanted);
  } catch (const TypesDiffer &differ) {
    // The graph around this one can fork instead, if it is no loop and knows the condition.
    if (outer && context.emitter.trips.empty() && context.emitter.inputSizes->decide(differ.condition))
      throw;
    return std::nullopt;
  }
}

Data Scope::importFrom(size_t first, const GraphDef &graph, ArrayRef<bool> wanted) {
  for (size_t next = first; next < graph.nodes.size();) {
    try {
      if (definesAny(graph.nodes[next], live))
        importNode(graph.nodes[next]);
      ++next;
    } catch (const RankDepends &depends) {
      Location node = context.emitter.getLoc();
      if (std::optional<Data> outputs = forkByRank(next, depends.condition, graph, wanted))
        return *outputs;
      context.emitter.setLoc(node);
      context.emitter.require(-depends.condition, depends.otherwise);
    } catch (const TypesDiffer &differ) {
      try {
        return fork(next, differ.condition, graph, wanted);
      } catch (const TypesDiffer &again) {
        // The difference reaches this graph's outputs, so it is for the graph around it to fork.
        throw TypesDiffer(differ.what(), again.condition);
      }
    }
  }
  Data outputs;
  for (auto [name, isWanted] : llvm::zip(graph.outputs, wanted))
    outputs.push_back(isWanted ? std::optional(lookUp(name)) : std::nullopt);
  return outputs;
}

} // namespace pliant::importer
