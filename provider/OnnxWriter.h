// Writes a region of a graph as an ONNX model, for the compiler to read. Protobuf's library must stay out of the host's
// process, so the few messages are encoded by hand.
#pragma once

#include "provider/Graph.h"
#include "provider/ScratchFile.h"

namespace pliant::provider {

/// The compiler has these two open under the numbers below, so the model names its weights' file by that number.
struct ModelFiles {
  static constexpr int kModel = 3, kWeights = 4;
  ScratchFile model, weights;
};

enum class Purpose : uint8_t {
  Compile,
  Survey ///< Large weights are zeros, and the values in between are listed as compiler/import/Survey.h allows.
};

/// Replaces what the files hold.
void writeModel(const Graph &graph, const Region &region, Purpose purpose, ModelFiles &files);

/// Whether `writeModel` can write all its attributes. It says nothing of the nodes in its subgraphs.
bool hasPlainAttributes(const Node &node);

/// The bytes of an attribute that is no tensor or graph.
std::string attributeBytes(const OrtOpAttr *attribute, ort::OrtOpAttrType type);

} // namespace pliant::provider
