// Decides which of a graph's nodes the provider takes.
#pragma once

#include "provider/Graph.h"

namespace pliant::provider {

struct Partition {
  /// Each can be fused into one node. They are in an order in which they can run.
  std::vector<Region> parts;
  /// For each node, why it is left to ONNX Runtime. Empty if it is in a part, or is not to be had.
  std::vector<std::string> reasons;
  /// The sizes of the model's inputs, and what the compiler knows of the parts' outputs. The graph's values have learnt
  /// it too.
  std::map<std::string, std::vector<int64_t>> shapes;
};

/// The largest parts that the compiler can import, and that are worth it.
Partition partition(Graph &graph, const Settings &settings);

} // namespace pliant::provider
