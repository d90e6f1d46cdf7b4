// One of ONNX Runtime's graphs, as plain data. It is valid during the call that was given that graph.
#pragma once

#include "provider/Settings.h"

#include <functional>
#include <optional>

namespace pliant::provider {

struct Graph;
struct Node;

struct Value {
  std::string name;
  ort::ONNXTensorElementDataType type{};     ///< Undefined if it is no tensor.
  std::optional<std::vector<int64_t>> shape; ///< A dynamic size is -1.
  std::vector<std::string> sizeNames;
  /// The sizes that no run can have otherwise, and -1 for the rest. Those that a model declares for its inner values
  /// are often left over from an export at other sizes, and ONNX Runtime passes them on unchecked.
  std::vector<int64_t> certainSizes;
  const OrtValueInfo *constant = nullptr; ///< Set if no run can change it.
  bool isReplaced = false;                ///< An initializer whose value comes from the session's options.
  bool isOutput = false, isFromOutside = false;
  const Node *maker = nullptr;
  std::vector<const Node *> readers;

  /// Adds what is certain of its sizes.
  void learn(const std::vector<int64_t> &sizes);
};

struct Node {
  const OrtNode *handle;
  size_t position;
  std::string name, type, domain;
  std::vector<Value *> inputs, outputs;                    ///< Null for one that is left out.
  std::vector<Value *> read;                               ///< Its inputs, and what its subgraphs read from outside.
  bool isTaken;                                            ///< By a provider.
  std::map<std::string, std::unique_ptr<Graph>> subgraphs; ///< By the names of their attributes.

  /// Whether `holds` does for it, or for a node anywhere in its subgraphs.
  bool contains(const std::function<bool(const Node &)> &holds) const;
};

struct Graph {
  Graph(const OrtGraph *handle, Replacements &replacements);
  Graph(const Graph &) = delete;
  Graph &operator=(const Graph &) = delete;

  std::vector<Node> nodes; ///< Each comes after those that it reads from.
  std::map<std::string, Value> values;
  std::vector<Value *> inputs, outputs;
  std::map<std::string, int64_t> opsets;
  std::filesystem::path modelPath; ///< Empty for a model that came from memory.
  std::string owner;               ///< The operator whose subgraph it is. Empty for the model's own graph.
};

/// Some of a graph's nodes, in order, with the values that enter and leave them.
struct Region {
  explicit Region(std::vector<const Node *> members);

  /// As Node::contains, for any of its nodes.
  bool contains(const std::function<bool(const Node &)> &holds) const;

  std::vector<const Node *> nodes;
  std::vector<Value *> inputs, constants, outputs;
  bool feedsOthers = false; ///< Whether other nodes read any of its outputs.
};

} // namespace pliant::provider
