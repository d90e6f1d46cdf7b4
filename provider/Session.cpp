#include "provider/Session.h"

#include "provider/Compiler.h"
#include "provider/Context.h"
#include "provider/Partition.h"
#include "provider/Termination.h"

namespace pliant::provider {
namespace {

using namespace ort;

void fuse(std::span<const Node *const> nodes, bool dropsWeights, OrtEpGraphSupportInfo *claims) {
  std::vector<const OrtNode *> handles(nodes.size());
  std::ranges::transform(nodes, handles.begin(), &Node::handle);
  const OrtNodeFusionOptions options{.drop_constant_initializers = dropsWeights};
  check(EpGraphSupportInfo_AddNodesToFuse(claims, handles.data(), handles.size(), &options));
}

std::vector<std::string> namesOf(std::span<Value *const> values) {
  std::vector<std::string> names(values.size());
  std::ranges::transform(values, names.begin(), [](const Value *value) { return value ? value->name : ""; });
  return names;
}

std::vector<std::string> weightsOf(const Region &region) {
  std::set<std::string> names;
  region.contains([&](const Node &node) {
    for (const Value *value : node.read)
      if (value->constant)
        names.insert(value->name);
    return false;
  });
  return {names.begin(), names.end()};
}

/// Why no node of a graph may be fused.
std::string objectionTo(const Graph &graph, const Settings &settings) {
  constexpr std::array kRunInPlace = {"BeamSearch", "GreedySearch",     "If", "Loop", "Sampling",
                                      "Scan",       "WhisperBeamSearch"};
  if (graph.owner.empty())
    return "";
  if (settings.subgraphs != Subgraphs::Apart)
    return "it goes wherever that node does";
  return std::ranges::count(kRunInPlace, graph.owner) != 0 ? "" : "ONNX Runtime may copy it, to expand the operator";
}

} // namespace

Session::Session(const OrtSessionOptions *options, const OrtLogger *logger)
    : settings(options), replacements(options), logger(logger) {
  GetName = [](const OrtEp *) { return kName; };
  GetCapability = [](OrtEp *self, const OrtGraph *graph, OrtEpGraphSupportInfo *claims) {
    return guarded([&] { static_cast<Session *>(self)->claim(graph, claims); });
  };
  Compile = [](OrtEp *self, const OrtGraph **graphs, const OrtNode **fused, size_t count, OrtNodeComputeInfo **parts,
               OrtNode **contexts) {
    // ONNX Runtime frees what it has been given, even after a failure.
    return guarded([&] {
      for (size_t i = 0; i < count; ++i)
        parts[i] = static_cast<Session *>(self)->prepare(graphs[i], fused[i], contexts[i]).release();
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp *, OrtNodeComputeInfo **parts, size_t count) {
    for (OrtNodeComputeInfo *part : std::span(parts, count))
      delete static_cast<Part *>(part);
  };
  OnRunStart = [](OrtEp *, const OrtRunOptions *run) { return guarded([&] { noteRunOptions(run); }); };
  OnRunEnd = [](OrtEp *, const OrtRunOptions *, bool) { return guarded([] { noteRunOptions(nullptr); }); };
}

void Session::claim(const OrtGraph *handle, OrtEpGraphSupportInfo *claims) {
  Graph graph(handle, replacements);
  owner = graph.owner;
  learntShapes.clear();
  innerOutputs.clear();
  // What a context model holds besides was left when it was written, and there may be no compiler to ask again.
  bool isContextModel = false;
  for (const Node &node : graph.nodes)
    if (isOwnContext(node)) {
      isContextModel = true;
      fuse(std::array{&node}, false, claims);
    }
  if (isContextModel)
    return;
  if (const std::string reason = objectionTo(graph, settings); !reason.empty())
    return log(logger, OrtLoggingLevel::Info, "Pliant leaves a subgraph of " + graph.owner + ": " + reason);

  Partition found = partition(graph, settings);
  for (const Region &part : found.parts) {
    // A replaced initializer reaches a part only as an input, and ONNX Runtime drops all initializers or none.
    fuse(part.nodes, std::ranges::none_of(part.inputs, &Value::isReplaced), claims);
    if (!graph.owner.empty() || part.feedsOthers)
      innerOutputs.insert(part.outputs.front()->name);
  }
  learntShapes = std::move(found.shapes);
  report(graph, found.reasons, found.parts.size());
}

void Session::report(const Graph &graph, std::span<const std::string> reasons, size_t parts) const {
  size_t taken = 0;
  for (const Node &node : graph.nodes)
    if (const std::string &reason = reasons[node.position]; !reason.empty())
      log(logger, OrtLoggingLevel::Info, "Pliant leaves " + node.type + " (node '" + node.name + "'): " + reason);
    else if (!node.isTaken)
      ++taken;
  log(logger, OrtLoggingLevel::Info,
      "Pliant takes " + std::to_string(taken) + " of " + std::to_string(graph.nodes.size()) + " nodes, in " +
          std::to_string(parts) + (parts == 1 ? " part" : " parts"));
}

std::unique_ptr<Part> Session::prepare(const OrtGraph *handle, const OrtNode *fused, OrtNode *&context) {
  Graph graph(handle, replacements);
  graph.owner = owner;
  std::shared_ptr<const runtime::Artifact> artifact;
  PortNames names;
  if (const Node &first = graph.nodes.at(0); isOwnContext(first)) {
    names = {namesOf(first.inputs), namesOf(first.outputs), weightsInContext(first)};
    for (const std::string &weight : names.weights)
      if (replacements.contains(weight))
        throw Failure("the options replace '" + weight +
                          "', which is compiled into this context model; write the "
                          "model again with that initializer in its options",
                      OrtErrorCode::InvalidArgument);
    artifact = readContext(first, graph, settings);
  } else {
    for (auto &[name, value] : graph.values)
      if (const auto learnt = learntShapes.find(name); learnt != learntShapes.end())
        value.learn(learnt->second);
    std::vector<const Node *> nodes(graph.nodes.size());
    std::ranges::transform(graph.nodes, nodes.begin(), [](const Node &node) { return &node; });
    const Region region(std::move(nodes));
    names = {namesOf(region.inputs), namesOf(region.outputs), weightsOf(region)};
    const bool isFinal =
        std::ranges::none_of(names.outputs, [&](const auto &name) { return innerOutputs.contains(name); });
    artifact = compile(graph, region, settings, isFinal, logger);
  }
  auto part = std::make_unique<Part>(artifact, names, graph, fused);
  if (settings.writesContext)
    context = writeContext(*artifact, names, askText(Node_GetName, fused), graph, settings);
  return part;
}

} // namespace pliant::provider
