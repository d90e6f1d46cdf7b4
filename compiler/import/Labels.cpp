#include "compiler/import/Labels.h"

#include "compiler/import/Message.h"
#include "compiler/ir/Source.h"

#include <numeric>

namespace pliant::importer {
namespace {

/// Of TensorProto.DataType.
constexpr int64_t kInt64 = 7, kString = 8;

/// Null if the node lacks it, or it is of another kind.
template <typename T>
T *attributeOf(NodeDef &node, const std::string &name) {
  auto found = node.attributes.find(name);
  return found == node.attributes.end() ? nullptr : std::get_if<T>(&found->second);
}

void rename(NodeDef &node, const std::string &from, const std::string &to) {
  if (auto entry = node.attributes.extract(from))
    node.attributes[to] = std::move(entry.mapped());
}

/// The inputs whose elements an operator only moves to its outputs.
SmallVector<size_t> movedInputs(const NodeDef &node) {
  if (node.isCall)
    return {};
  if (node.type == "Concat")
    return llvm::to_vector(llvm::seq(node.inputs.size()));
  if (node.type == "Where")
    return {1, 2};
  if (llvm::is_contained({"Compress", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity",
                          "Reshape", "Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze",
                          "ai.onnx.ml.ArrayFeatureExtractor"},
                         node.type))
    return {0};
  return {};
}

} // namespace

Labels::Labels(GraphDef &graph) {
  for (TensorDef &initializer : graph.initializers)
    if (encode(initializer))
      kinds[initializer.name] = Text();
  for (NodeDef &node : graph.nodes) {
    std::optional<Kind> kind = rewrite(node);
    // A classifier's second output is its scores.
    bool isFirstOnly = kind && std::holds_alternative<Text>(*kind) && node.type.ends_with("Classifier");
    for (const std::string &output : ArrayRef(node.outputs).take_front(isFirstOnly ? 1 : node.outputs.size()))
      if (kind && !output.empty())
        kinds[output] = *kind;
  }
  for (const std::string &output : graph.outputs)
    if (auto found = kinds.find(output); found != kinds.end() && std::holds_alternative<Refused>(found->second))
      refuse(std::get<Refused>(found->second).reason);
}

std::optional<Labels::Kind> Labels::rewrite(NodeDef &node) {
  StringRef type = node.isCall ? StringRef() : StringRef(node.type);
  if (type == "Constant") {
    auto *tensor = attributeOf<TensorDef>(node, "value");
    bool isText = (tensor && encode(*tensor)) || encode(node, "value_strings", "value_ints") ||
                  encode(node, "value_string", "value_int");
    return isText ? std::optional<Kind>(Text()) : std::nullopt;
  }
  if (!type.consume_front("ai.onnx.ml."))
    return passOn(node);
  if (type == "LabelEncoder" || type == "CategoryMapper")
    return rewriteEncoder(node);
  if (type == "OneHotEncoder" && readsText(node, 0) && encode(node, "cats_strings", "cats_int64s"))
    return std::nullopt;
  if (std::optional<Kind> kind = passOn(node))
    return kind;
  if (type == "ZipMap") {
    auto *names = attributeOf<Texts>(node, "classlabels_strings");
    auto *numbers = attributeOf<std::vector<int64_t>>(node, "classlabels_int64s");
    Dictionaries made;
    if (names && !names->empty())
      made.keys = *names;
    else if (numbers)
      made.keys = *numbers;
    encode(node, "classlabels_strings", "classlabels_int64s");
    return made;
  }
  bool givesText =
      type.ends_with("Classifier") &&
      encode(node, "classlabels_strings", type.starts_with("Tree") ? "classlabels_int64s" : "classlabels_ints");
  return givesText ? std::optional<Kind>(Text()) : std::nullopt;
}

/// Leaves the attributes of a LabelEncoder from its second version on.
std::optional<Labels::Kind> Labels::rewriteEncoder(NodeDef &node) {
  bool takesText = readsText(node, 0);
  if (std::optional<Kind> kind = takesText ? std::nullopt : passOn(node))
    return kind;
  if (auto *classes = attributeOf<Texts>(node, "classes_strings")) {
    std::vector<int64_t> positions(classes->size());
    std::iota(positions.begin(), positions.end(), 0);
    node.attributes["cats_int64s"] = positions;
    rename(node, "classes_strings", "cats_strings");
  }
  // These two forms go either way, and the last of equal keys counts.
  auto *names = attributeOf<Texts>(node, "cats_strings");
  if (auto *numbers = attributeOf<std::vector<int64_t>>(node, "cats_int64s"); names && numbers) {
    for (const std::string &name : *names)
      codeOf(name);
    std::ranges::reverse(*names);
    std::ranges::reverse(*numbers);
    rename(node, "cats_strings", takesText ? "keys_strings" : "values_strings");
    rename(node, "cats_int64s", takesText ? "values_int64s" : "keys_int64s");
  }
  auto encodeList = [&](const std::string &kind) {
    auto *tensor = attributeOf<TensorDef>(node, kind + "_tensor");
    return (tensor && encode(*tensor)) || encode(node, kind + "_strings", kind + "_int64s");
  };
  if (takesText && !encodeList("keys"))
    return passOn(node);
  if (!encodeList("values"))
    return std::nullopt;
  if (auto *tensor = attributeOf<TensorDef>(node, "default_tensor"); !tensor || !encode(*tensor)) {
    node.attributes.erase("default_tensor");
    if (!encode(node, "default_string", "default_int64"))
      node.attributes["default_int64"] = codeOf("_Unused");
  }
  return Text();
}

std::optional<Labels::Kind> Labels::passOn(NodeDef &node) const {
  std::optional<Kind> read = firstReadBy(node);
  if (!read || std::holds_alternative<Refused>(*read))
    return read;
  std::string name = node.type + " (node '" + node.name + "'): ";
  StringRef type = node.isCall ? StringRef() : StringRef(node.type);
  if (std::holds_alternative<Dictionaries>(*read))
    return Refused{name + "Pliant takes a ZipMap only as the last step to an output"};
  if (type == "Shape" || type == "Size")
    return std::nullopt;
  if (auto *to = attributeOf<int64_t>(node, "to"); type == "Cast" && to && *to == kString) {
    *to = kInt64;
    return read;
  }
  SmallVector<size_t> moved = movedInputs(node);
  bool onlyMoves = !moved.empty() && llvm::all_of(llvm::seq(node.inputs.size()), [&](size_t position) {
    return readsText(node, position) == llvm::is_contained(moved, position);
  });
  return onlyMoves ? *read : Refused{name + "computes with strings, which Pliant takes only as labels for an output"};
}

/// The kind of what the node or its subgraphs read that is not plain numbers; a refusal comes first. A ZipMap in a
/// subgraph counts too.
std::optional<Labels::Kind> Labels::firstReadBy(const NodeDef &node) const {
  std::optional<Kind> worst;
  auto note = [&](const std::optional<Kind> &kind) {
    if (kind && (!worst || kind->index() > worst->index()))
      worst = kind;
  };
  auto noteAll = [&](ArrayRef<std::string> names) {
    for (const std::string &name : names)
      if (auto found = kinds.find(name); found != kinds.end())
        note(found->second);
  };
  noteAll(node.inputs);
  for (const GraphDef *subgraph : node.subgraphs()) {
    // A function sees none of the names around it.
    if (!node.isCall)
      noteAll(subgraph->outputs);
    for (const NodeDef &inner : subgraph->nodes)
      note(inner.type == "ai.onnx.ml.ZipMap" ? Dictionaries()
           : node.isCall                     ? std::optional<Kind>()
                                             : firstReadBy(inner));
  }
  return worst;
}

bool Labels::readsText(const NodeDef &node, size_t position) const {
  auto found = position < node.inputs.size() ? kinds.find(node.inputs[position]) : kinds.end();
  return found != kinds.end() && std::holds_alternative<Text>(found->second);
}

int64_t Labels::codeOf(const std::string &text) {
  auto [entry, isNew] = codes.try_emplace(text, std::ssize(texts));
  if (isNew)
    texts.push_back(text);
  return entry->second;
}

bool Labels::encode(TensorDef &tensor) {
  if (tensor.dataType != kString || !std::holds_alternative<std::string>(tensor.data) || !tensor.sparse.empty())
    return false;
  auto numbers = llvm::map_to_vector(tensor.texts, [&](const std::string &text) { return codeOf(text); });
  tensor.dataType = kInt64;
  tensor.data = std::string(reinterpret_cast<const char *>(numbers.data()), numbers.size() * sizeof(int64_t));
  return true;
}

bool Labels::encode(NodeDef &node, const std::string &from, const std::string &to) {
  if (auto *one = attributeOf<std::string>(node, from)) {
    node.attributes[to] = codeOf(*one);
    return node.attributes.erase(from);
  }
  auto *list = attributeOf<Texts>(node, from);
  if (!list)
    return false;
  std::vector<int64_t> numbers;
  for (const std::string &text : *list)
    numbers.push_back(codeOf(text));
  node.attributes.erase(from);
  if (!numbers.empty())
    node.attributes[to] = numbers;
  return !numbers.empty();
}

void Labels::describeOutputs(mlir::ModuleOp module) const {
  mlir::func::FuncOp main = mainOf(module);
  mlir::Builder b(main);
  auto listOf = [&](const Texts &list) { return b.getStrArrayAttr(llvm::to_vector_of<StringRef>(list)); };
  for (unsigned number : llvm::seq(main.getNumResults())) {
    auto found = kinds.find(main.getResultAttrOfType<mlir::StringAttr>(number, kPortNameAttr).getValue());
    if (found == kinds.end())
      continue;
    const auto *zipped = std::get_if<Dictionaries>(&found->second);
    if (!zipped)
      main.setResultAttr(number, kPortLabelsAttr, listOf(texts));
    else if (const auto *names = std::get_if<Texts>(&zipped->keys))
      main.setResultAttr(number, kPortKeysAttr, listOf(*names));
    else
      main.setResultAttr(number, kPortKeysAttr, b.getI64ArrayAttr(std::get<std::vector<int64_t>>(zipped->keys)));
  }
}

} // namespace pliant::importer
