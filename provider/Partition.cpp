#include "provider/Partition.h"

#include "provider/Compiler.h"

#include <set>

namespace pliant::provider {
namespace {

using Type = ort::ONNXTensorElementDataType;

/// ONNX Runtime packs types of fewer than 8 bits and Pliant's ports do not, so those can only be weights.
bool canPass(const Value &value) {
  const Type last = value.constant ? Type::Int4 : static_cast<Type>(static_cast<int>(Type::UInt4) - 1);
  return value.type > Type::Undefined && value.type <= last && value.type != Type::String &&
         value.type != Type::Complex64 && value.type != Type::Complex128;
}

std::vector<Value *> operandsOf(const Node &node) {
  std::vector<Value *> operands = node.read;
  operands.insert(operands.end(), node.outputs.begin(), node.outputs.end());
  std::erase(operands, nullptr);
  return operands;
}

/// A replacement reaches a part only as an input, which a subgraph's own weight cannot be.
bool hasReplacedWeights(const Node &node) {
  return std::ranges::any_of(node.subgraphs, [](const auto &subgraph) {
    return std::ranges::any_of(subgraph.second->values,
                               [](const auto &each) { return each.second.isReplaced && !each.second.isFromOutside; });
  });
}

/// What shows without asking the compiler.
std::string objectionTo(const Node &node, const Settings &settings) {
  // ONNX Runtime offers each subgraph by itself, before the node that holds it.
  if (!node.subgraphs.empty() && settings.subgraphs != Subgraphs::Whole)
    return settings.subgraphs == Subgraphs::Apart ? "it has subgraphs, which get parts of their own"
                                                  : "it has subgraphs, which need a later ONNX Runtime";
  if (node.contains(hasReplacedWeights))
    return "the options replace a weight in its subgraphs";
  for (const Value *value : operandsOf(node))
    if (!canPass(*value))
      return "'" + value->name + "' is " +
             (value->type == Type::String      ? "text"
              : value->type == Type::Undefined ? "not known to be a tensor"
                                               : "of a type that cannot be handed to Pliant");
  return node.contains(std::not_fn(hasPlainAttributes)) ? "it has an attribute that a provider cannot read" : "";
}

bool mayBeLarge(const Value *value) {
  constexpr double kLarge = 1024;
  if (!value->shape)
    return true;
  double elements = 1;
  for (const int64_t size : *value->shape)
    elements *= size < 0 ? kLarge : static_cast<double>(size);
  return elements >= kLarge;
}

/// A part costs a compile, and a microsecond or two in each run. It gains by faster products, or by fusing passes over
/// memory.
bool gains(const Region &part) {
  constexpr std::array kProducts = {"Attention", "Conv", "Einsum", "GRU", "Gemm",        "LSTM",
                                    "MatMul",    "MoE",  "RNN",    "SVM", "TreeEnsemble"};
  constexpr std::array kFree = {"Flatten", "Identity", "Reshape", "Shape", "Size", "Squeeze", "Unsqueeze"};
  constexpr int kLeastPasses = 4;
  int passes = 0;
  return part.contains([&](const Node &node) {
    if (std::ranges::count(kFree, node.type) != 0 || std::ranges::none_of(operandsOf(node), mayBeLarge))
      return false;
    return ++passes >= kLeastPasses ||
           std::ranges::any_of(kProducts, [&](const char *word) { return node.type.find(word) != std::string::npos; });
  });
}

/// ONNX Runtime checks the sizes of these alone. A branch cannot see which of its outer values are inputs, yet a merged
/// decoder needs the sizes of its caches. So there it takes any with a dynamic size for one, as stale shapes seldom
/// have.
bool isModelInput(const Value &value, const Graph &graph) {
  if (graph.owner.empty())
    return std::ranges::count(graph.inputs, &value) != 0;
  return graph.owner == "If" && value.isFromOutside && std::ranges::count(*value.shape, -1) != 0;
}

/// Such as a shape or a list of axes. Its length is a rank, and the compiler can do nothing without those.
bool mayListAxes(const Value &value) {
  constexpr int64_t kLongest = 16;
  return value.type == Type::Int64 && value.shape->size() == 1 && value.shape->front() <= kLongest;
}

class Partitioner {
public:
  Partitioner(Graph &graph, const Settings &settings) : graph(graph), settings(settings), surveyor(settings) {
    for (auto &[name, value] : graph.values)
      if (value.shape && (isModelInput(value, graph) || mayListAxes(value)))
        value.learn(result.shapes[name] = *value.shape);
    for (const Node &node : graph.nodes)
      result.reasons.push_back(node.isTaken ? "" : objectionTo(node, settings));
  }

  Partition run() {
    // Each refusal may cut the graph anew.
    do
      result.parts = group();
    while (!std::ranges::all_of(result.parts, [&](const Region &part) { return isImportable(part); }));
    std::erase_if(result.parts, [&](const Region &part) {
      const bool isSmall = !isWorthIt(part);
      if (isSmall)
        leave(part, "its part is too small to gain");
      return isSmall;
    });
    return std::move(result);
  }

private:
  bool isOurs(const Node &node) const { return !node.isTaken && result.reasons[node.position].empty(); }
  bool isWorthIt(const Region &part) const {
    return !part.outputs.empty() && (settings.takesSmallParts || gains(part));
  }

  void leave(const Region &part, const std::string &reason) {
    for (const Node *node : part.nodes)
      result.reasons[node->position] = reason;
  }

  /// A node's wave counts how often a path to it leaves our nodes. So no path leaves a wave and comes back to it.
  std::vector<Region> group() {
    std::vector<size_t> waves(graph.nodes.size());
    std::vector<bool> isConstant(graph.nodes.size(), true);
    for (const Node &node : graph.nodes)
      for (const Value *value : node.read) {
        const Node *maker = value->maker;
        if (!value->constant && !(maker && isOurs(*maker) && isConstant[maker->position]))
          isConstant[node.position] = false;
        if (maker)
          waves[node.position] =
              std::max(waves[node.position], waves[maker->position] + (isOurs(*maker) && !isOurs(node)));
      }
    for (size_t position = graph.nodes.size(); position-- > 0;)
      if (isConstant[position] && isOurs(graph.nodes[position]))
        joinReaders(graph.nodes[position], waves);

    std::map<size_t, std::vector<const Node *>> members;
    for (const Node &node : graph.nodes)
      if (isOurs(node))
        members[waves[node.position]].push_back(&node);
    std::vector<Region> parts;
    parts.reserve(members.size());
    for (auto &[wave, nodes] : members)
      parts.emplace_back(std::move(nodes));
    return parts;
  }

  /// What is made of weights alone, as by a DequantizeLinear, stays a weight only beside the node that reads it.
  void joinReaders(const Node &node, std::vector<size_t> &waves) {
    std::optional<size_t> earliest;
    for (const Value *output : node.outputs)
      for (const Node *reader : output ? output->readers : std::vector<const Node *>())
        if (isOurs(*reader))
          earliest = std::min(earliest.value_or(SIZE_MAX), waves[reader->position]);
        else
          result.reasons[node.position] = "it makes a weight for a node that is left";
    waves[node.position] = earliest.value_or(0);
  }

  /// If not, at least one of its nodes gets a reason.
  bool isImportable(const Region &part) {
    // Even a part that will be left may tell the later ones the ranks that ONNX Runtime could not work out.
    const bool mayTell = std::ranges::any_of(
        part.outputs, [](const Value *output) { return !output->shape && !output->readers.empty(); });
    if ((!isWorthIt(part) && !mayTell) || accepted.contains(part.nodes))
      return true;
    const Verdict verdict = surveyor.survey(graph, part);
    for (const auto &[name, sizes] : verdict.outputShapes)
      graph.values.at(name).learn(result.shapes[name] = sizes);
    for (const auto &[output, reason] : verdict.refusedNodes)
      result.reasons[graph.values.at(output).maker->position] = reason;
    if (verdict.refusal.empty())
      accepted.insert(part.nodes);
    else if (verdict.refusedNodes.empty())
      leave(part, verdict.refusal);
    return verdict.refusal.empty();
  }

  Graph &graph;
  const Settings &settings;
  Surveyor surveyor;
  std::set<std::vector<const Node *>> accepted;
  Partition result;
};

} // namespace

Partition partition(Graph &graph, const Settings &settings) { return Partitioner(graph, settings).run(); }

} // namespace pliant::provider
