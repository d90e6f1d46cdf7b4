// ONNX Runtime's context models, in which an EPContext node stands for each compiled part. Its inputs and outputs are
// in the order of its artifact's.
#pragma once

#include "provider/Part.h"

namespace pliant::provider {

/// Whether it is an EPContext node that this provider wrote.
bool isOwnContext(const Node &node);

/// The source's initializers that are compiled into it.
std::vector<std::string> weightsInContext(const Node &node);

std::shared_ptr<const runtime::Artifact> readContext(const Node &node, const Graph &graph, const Settings &settings);

/// Unless the artifact is to be embedded, writes it beside the context model. The caller owns the node.
OrtNode *writeContext(const runtime::Artifact &artifact, const PortNames &names, const std::string &nodeName,
                      const Graph &graph, const Settings &settings);

} // namespace pliant::provider
