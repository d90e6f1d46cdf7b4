// The provider within one of ONNX Runtime's sessions.
#pragma once

#include "provider/Graph.h"

#include <set>

namespace pliant::provider {

class Part;

class Session : public ort::OrtEp {
public:
  Session(const OrtSessionOptions *options, const OrtLogger *logger);

private:
  /// ONNX Runtime calls `claim` for a graph, and then `prepare` for each of that graph's parts.
  void claim(const OrtGraph *handle, OrtEpGraphSupportInfo *claims);
  std::unique_ptr<Part> prepare(const OrtGraph *handle, const OrtNode *fused, OrtNode *&context);

  void report(const Graph &graph, std::span<const std::string> reasons, size_t parts) const;

  const Settings settings;
  Replacements replacements;
  const OrtLogger *logger;

  // What the latest `claim` found, and a part's own graph does not show.
  std::map<std::string, std::vector<int64_t>> learntShapes;
  std::string owner;
  std::set<std::string> innerOutputs; ///< Those that are more to the model than its outputs.
};

} // namespace pliant::provider
