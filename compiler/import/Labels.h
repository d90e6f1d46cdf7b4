// Class labels, which are all the text that Pliant takes. A model computes with each label's position in a list, and
// its outputs say how a caller may turn what they hold back into text, or into the dictionaries of a ZipMap.
#pragma once

#include "compiler/import/Model.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringMap.h"

namespace pliant::importer {

class Labels {
public:
  /// Rewrites the text in the constants and attributes of a valid graph as int64. Refuses the graph if an output needs
  /// more done to text than moving it or looking it up, or anything done to a ZipMap's dictionaries.
  explicit Labels(GraphDef &graph);

  /// Sets kPortLabelsAttr and kPortKeysAttr on the results of the main function that the graph became.
  void describeOutputs(mlir::ModuleOp module) const;

private:
  using Texts = std::vector<std::string>;
  struct Text {};
  struct Dictionaries {
    std::variant<std::vector<int64_t>, Texts> keys;
  };
  /// Nodes that no output needs are never imported, so a refusal waits until it reaches an output.
  struct Refused {
    std::string reason;
  };
  using Kind = std::variant<Text, Dictionaries, Refused>;

  std::optional<Kind> rewrite(NodeDef &node);
  std::optional<Kind> rewriteEncoder(NodeDef &node);
  /// What a node makes of its inputs, if it is no operator with text in its attributes.
  std::optional<Kind> passOn(NodeDef &node) const;
  std::optional<Kind> firstReadBy(const NodeDef &node) const;
  bool readsText(const NodeDef &node, size_t position) const;

  int64_t codeOf(const std::string &text);
  /// Whether that was a tensor of strings.
  bool encode(TensorDef &tensor);
  /// Whether the node had text under the name `from`, which is then numbers under the name `to`.
  bool encode(NodeDef &node, const std::string &from, const std::string &to);

  Texts texts;
  llvm::StringMap<int64_t> codes;
  llvm::StringMap<Kind> kinds; ///< Of the values that are not plain numbers.
};

} // namespace pliant::importer
