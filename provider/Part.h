// A compiled part, as the kernel of a fused node.
#pragma once

#include "provider/Graph.h"
#include "runtime/core/Model.h"

namespace pliant::provider {

/// The names that a graph has for an artifact's inputs and outputs, in the artifact's order.
struct PortNames {
  std::vector<std::string> inputs, outputs;
  std::vector<std::string> weights; ///< The initializers that are compiled in.
};

/// It starts no threads: those of the session's pool work for it during each run.
class Part : public ort::OrtNodeComputeInfo {
public:
  /// Throws if the artifact's ports do not suit those values of the graph.
  Part(std::shared_ptr<const runtime::Artifact> artifact, const PortNames &names, const Graph &graph,
       const OrtNode *fused);

private:
  void compute(OrtKernelContext *context);
  void run(OrtKernelContext *context, std::span<const pliant_input> inputs,
           std::span<const std::string_view> inputBytes, void *terminationFlag);

  runtime::Model model;
  /// For each port, its position in the fused node. An output that nothing reads has none.
  std::vector<size_t> inputPlaces;
  std::vector<std::optional<size_t>> outputPlaces;
  std::vector<bool> takesVectorOfOne; ///< For each input: whether it is a scalar that may come so.
  /// Calling the pool costs a small model more than its run. So these note, by the inputs' bytes, up to where runs have
  /// had no work for a second thread, and from where on they have.
  std::atomic<size_t> aloneBelow = 0, sharedFrom = SIZE_MAX;
};

} // namespace pliant::provider
