// An ONNX model as plain data, so that only its reader needs protobuf's headers.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace pliant::importer {

/// Subgraphs count, and so does a function's body at each call.
inline constexpr int64_t kMostNodes = 1'000'000;

/// Where in a file the elements of a tensor lie. Nothing about it has been validated.
struct FileSpan {
  std::optional<std::string> location; ///< As the model spells it. None means the model's own file.
  uint64_t offset = 0;
  std::optional<uint64_t> length;
};

struct TensorDef {
  std::string name;
  int32_t dataType = 0; ///< A TensorProto.DataType.
  std::vector<int64_t> shape;
  /// In a file, or decoded here to little-endian elements because the file does not hold them in that form.
  std::variant<std::string, FileSpan> data;
  bool isRaw = false;             ///< Whether the bytes came from `raw_data` or from an external file.
  std::vector<TensorDef> sparse;  ///< In place of `data`: the values that are not 0, and their indices.
  std::vector<std::string> texts; ///< In place of `data`, in a tensor of strings.
};

struct GraphDef;

/// Holds nothing if it is of a kind that no operator here reads.
using AttributeDef = std::variant<std::monostate, int64_t, float, std::string, std::vector<int64_t>, std::vector<float>,
                                  std::vector<std::string>, TensorDef, std::shared_ptr<const GraphDef>>;

struct NodeDef {
  std::string name; ///< Never empty.
  std::string type; ///< With its domain in front, unless that is the standard one.
  /// An empty name stands for an optional value that is left out.
  std::vector<std::string> inputs, outputs;
  std::map<std::string, AttributeDef, std::less<>> attributes;
  int64_t opset = 0;   ///< Of the standard domain, except that a node of `ai.onnx.ml` has its own.
  bool isCall = false; ///< Of one of the model's functions, which is then its only attribute, "body".

  std::vector<const GraphDef *> subgraphs() const;
};

struct InputDef {
  /// A number, a name, or neither.
  using Size = std::variant<std::monostate, int64_t, std::string>;

  std::string name;
  bool isTensor = false;
  int32_t dataType = 0;
  std::optional<std::vector<Size>> shape;
  std::vector<std::string> placeholders; ///< For each axis, a "?" or the like that stands in for a name, or nothing.
};

struct GraphDef {
  std::vector<InputDef> inputs;
  std::vector<TensorDef> initializers;
  std::vector<NodeDef> nodes;
  std::vector<std::string> outputs;
};

struct ModelDef {
  int64_t opset = 0; ///< Of the standard domain; 0 if the model does not import it.
  GraphDef graph;
  /// The format's own fields that are not empty, and the entries that the author added.
  std::map<std::string, std::string> header, properties;
};

/// Parses the contents of the file that messages call `name`, without copying its weights. Throws a CompileError.
ModelDef parseModel(std::string_view bytes, const std::string &name);

/// The same for a file that holds one TensorProto, whose elements are copied.
TensorDef parseTensor(std::string_view bytes, const std::string &name);

/// ONNX's name, in lower case, for a TensorProto.DataType.
std::string dataTypeName(int64_t dataType);

} // namespace pliant::importer
