#include "compiler/import/Model.h"

#include "compiler/import/Order.h"
#include "compiler/import/Wire.h"
#include "compiler/onnx-ml.pb.h"
#include "compiler/support/Error.h"

#include "llvm/ADT/StringRef.h"

#include <cstring>

namespace pliant::importer {
namespace {

using onnx::AttributeProto;
using onnx::TensorProto;

template <typename Element, typename Field>
std::string pack(const Field &values) {
  std::string bytes(values.size() * sizeof(Element), '\0');
  char *next = bytes.data();
  for (auto value : values) {
    auto element = static_cast<Element>(value);
    std::memcpy(std::exchange(next, next + sizeof element), &element, sizeof element);
  }
  return bytes;
}

std::string decodeTypedField(const TensorProto &tensor) {
  switch (tensor.data_type()) {
  case TensorProto::FLOAT:
    return pack<float>(tensor.float_data());
  case TensorProto::DOUBLE:
    return pack<double>(tensor.double_data());
  case TensorProto::INT64:
    return pack<int64_t>(tensor.int64_data());
  case TensorProto::UINT64:
    return pack<uint64_t>(tensor.uint64_data());
  case TensorProto::UINT32:
    return pack<uint32_t>(tensor.uint64_data());
  case TensorProto::INT32:
    return pack<int32_t>(tensor.int32_data());
  case TensorProto::INT16:
  case TensorProto::UINT16:
  case TensorProto::FLOAT16:
  case TensorProto::BFLOAT16:
    return pack<uint16_t>(tensor.int32_data());
  case TensorProto::BOOL:
    return pack<bool>(tensor.int32_data());
  default:
    return pack<uint8_t>(tensor.int32_data());
  }
}

FileSpan externalSpan(const TensorProto &tensor) {
  FileSpan span{.location = ""};
  for (const onnx::StringStringEntryProto &entry : tensor.external_data()) {
    auto number = [&] {
      uint64_t value = 0;
      if (llvm::StringRef(entry.value()).getAsInteger(10, value))
        throw CompileError("tensor '" + tensor.name() + "' has '" + entry.value() + "' as the " + entry.key() +
                           " of its external data, which is not a number of bytes");
      return value;
    };
    if (entry.key() == "location")
      span.location = entry.value();
    else if (entry.key() == "offset")
      span.offset = number();
    else if (entry.key() == "length")
      span.length = number();
  }
  return span;
}

TensorDef convertTensor(const TensorProto &proto) {
  TensorDef tensor{proto.name(), proto.data_type(), {proto.dims().begin(), proto.dims().end()}};
  if (proto.has_segment())
    throw CompileError("tensor '" + proto.name() + "' is stored in segments, which Pliant does not support");
  if (proto.data_location() == TensorProto::EXTERNAL) {
    tensor.data = externalSpan(proto);
  } else if (proto.has_raw_data()) {
    InlineData data{};
    std::memcpy(&data, proto.raw_data().data(), sizeof data);
    if (data.onlyForType == 0 || data.onlyForType == proto.data_type())
      tensor.data = FileSpan{std::nullopt, data.offset, data.length};
  } else {
    tensor.data = decodeTypedField(proto);
    tensor.texts = {proto.string_data().begin(), proto.string_data().end()};
  }
  tensor.isRaw = std::holds_alternative<FileSpan>(tensor.data);
  return tensor;
}

TensorDef convertTensor(const onnx::SparseTensorProto &proto) {
  return {.name = proto.values().name(),
          .dataType = proto.values().data_type(),
          .shape = {proto.dims().begin(), proto.dims().end()},
          .sparse = {convertTensor(proto.values()), convertTensor(proto.indices())}};
}

InputDef convertInput(const onnx::ValueInfoProto &proto) {
  const onnx::TypeProto::Tensor &type = proto.type().tensor_type();
  InputDef input{proto.name(), proto.type().has_tensor_type(), type.elem_type()};
  if (!type.has_shape())
    return input;
  auto &shape = input.shape.emplace();
  for (const auto &dim : type.shape().dim()) {
    if (dim.has_dim_value() && dim.dim_value() >= 0)
      shape.emplace_back(dim.dim_value());
    else if (!dim.dim_param().empty() && dim.dim_param() != "?" && dim.dim_param() != "-1")
      shape.emplace_back(dim.dim_param());
    else
      shape.emplace_back();
    input.placeholders.push_back(std::holds_alternative<std::monostate>(shape.back()) ? dim.dim_param() : "");
  }
  return input;
}

/// Early versions of the format left the kind out.
AttributeProto::AttributeType kindOf(const AttributeProto &proto) {
  if (proto.type() != AttributeProto::UNDEFINED)
    return proto.type();
  return proto.has_i()          ? AttributeProto::INT
         : proto.has_f()        ? AttributeProto::FLOAT
         : proto.has_s()        ? AttributeProto::STRING
         : proto.has_t()        ? AttributeProto::TENSOR
         : proto.has_g()        ? AttributeProto::GRAPH
         : proto.strings_size() ? AttributeProto::STRINGS
         : proto.floats_size()  ? AttributeProto::FLOATS
                                : AttributeProto::INTS;
}

bool isStandard(const std::string &domain) { return domain.empty() || domain == "ai.onnx"; }

bool isClassical(const std::string &domain) { return domain == "ai.onnx.ml"; }

template <typename Proto>
int64_t opsetOf(const Proto &proto, bool (*isDomain)(const std::string &), int64_t byDefault) {
  int64_t newest = 0;
  for (const onnx::OperatorSetIdProto &opset : proto.opset_import())
    if (isDomain(opset.domain()))
      newest = std::max(newest, opset.version());
  return newest == 0 ? byDefault : newest;
}

std::string qualified(const std::string &domain, const std::string &name) {
  return isStandard(domain) ? name : domain + "." + name;
}

/// Gives each call of a function its own copy of the body, with the caller's attributes filled in.
class GraphConverter {
public:
  GraphConverter(const onnx::ModelProto &model, int64_t opset)
      : frame{.opset = opset}, classicalOpset(opsetOf(model, isClassical, 1)) {
    for (const onnx::FunctionProto &function : model.functions())
      functions[{qualified(function.domain(), function.name()), function.overload()}] = &function;
  }

  GraphDef convert(const onnx::GraphProto &proto) {
    GraphDef graph;
    for (const onnx::ValueInfoProto &input : proto.input())
      graph.inputs.push_back(convertInput(input));
    for (const TensorProto &initializer : proto.initializer())
      graph.initializers.push_back(convertTensor(initializer));
    for (const onnx::SparseTensorProto &initializer : proto.sparse_initializer())
      graph.initializers.push_back(convertTensor(initializer));
    graph.nodes = convert(proto.node());
    for (const onnx::ValueInfoProto &output : proto.output())
      graph.outputs.push_back(output.name());
    sortNodes(graph);
    return graph;
  }

private:
  /// The call whose body is being converted.
  struct Frame {
    int64_t opset;
    std::string caller;
    decltype(NodeDef::attributes) attributes;
  };

  std::vector<NodeDef> convert(const google::protobuf::RepeatedPtrField<onnx::NodeProto> &protos) {
    constexpr int kDeepestNesting = 64;
    if (++depth > kDeepestNesting)
      throw CompileError("functions and subgraphs nest more than " + std::to_string(kDeepestNesting) +
                         " deep; one may be calling itself");
    std::vector<NodeDef> nodes;
    for (const onnx::NodeProto &node : protos)
      nodes.push_back(convert(node));
    --depth;
    return nodes;
  }

  NodeDef convert(const onnx::NodeProto &proto) {
    if (nodesSeen == kMostNodes)
      throw CompileError("the model has more than " + std::to_string(kMostNodes) +
                         " nodes, counting those of a function at each call");
    std::string position = std::to_string(nodesSeen++);
    NodeDef node{.name = frame.caller + (proto.name().empty() ? proto.op_type() + "_" + position : proto.name()),
                 .type = qualified(proto.domain(), proto.op_type()),
                 .inputs = {proto.input().begin(), proto.input().end()},
                 .outputs = {proto.output().begin(), proto.output().end()},
                 .opset = isClassical(proto.domain()) ? classicalOpset : frame.opset};
    for (const AttributeProto &attribute : proto.attribute()) {
      bool refers = !attribute.ref_attr_name().empty();
      auto given = frame.attributes.find(attribute.ref_attr_name());
      if (refers && given == frame.attributes.end())
        continue;
      if (!node.attributes.emplace(attribute.name(), refers ? given->second : convert(attribute)).second)
        throw CompileError(node.type + " (node '" + node.name + "'): has the attribute '" + attribute.name() +
                           "' twice");
    }
    if (auto function = functions.find({node.type, proto.overload()}); function != functions.end())
      attachBody(node, *function->second);
    return node;
  }

  void attachBody(NodeDef &node, const onnx::FunctionProto &function) {
    if (std::ssize(node.inputs) > function.input_size() || std::ssize(node.outputs) > function.output_size())
      throw CompileError(node.type + " (node '" + node.name + "'): has more inputs or outputs than its function");
    for (const AttributeProto &byDefault : function.attribute_proto())
      node.attributes.emplace(byDefault.name(), convert(byDefault));
    Frame outer =
        std::exchange(frame, {opsetOf(function, isStandard, frame.opset), node.name + "/", std::move(node.attributes)});
    GraphDef body{.nodes = convert(function.node()), .outputs = {function.output().begin(), function.output().end()}};
    frame = std::move(outer);
    sortNodes(body);
    for (const std::string &input : function.input())
      body.inputs.push_back({input});
    node.inputs.resize(body.inputs.size());
    node.outputs.resize(body.outputs.size());
    node.attributes = {{"body", std::make_shared<const GraphDef>(std::move(body))}};
    node.isCall = true;
  }

  AttributeDef convert(const AttributeProto &proto) {
    switch (kindOf(proto)) {
    case AttributeProto::INT:
      return proto.i();
    case AttributeProto::FLOAT:
      return proto.f();
    case AttributeProto::STRING:
      return proto.s();
    case AttributeProto::INTS:
      return std::vector<int64_t>(proto.ints().begin(), proto.ints().end());
    case AttributeProto::FLOATS:
      return std::vector<float>(proto.floats().begin(), proto.floats().end());
    case AttributeProto::STRINGS:
      return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
    case AttributeProto::SPARSE_TENSOR:
      return convertTensor(proto.sparse_tensor());
    case AttributeProto::TENSOR:
      return convertTensor(proto.t());
    case AttributeProto::GRAPH:
      return std::make_shared<const GraphDef>(convert(proto.g()));
    default:
      return {};
    }
  }

  std::map<std::pair<std::string, std::string>, const onnx::FunctionProto *> functions; ///< By name and overload.
  Frame frame;
  int64_t classicalOpset;
  int64_t nodesSeen = 0;
  int depth = 0;
};

std::map<std::string, std::string> headerOf(const onnx::ModelProto &proto, int64_t opset) {
  std::map<std::string, std::string> metadata{
      {"producer_name", proto.producer_name()},
      {"producer_version", proto.producer_version()},
      {"ir_version", std::to_string(proto.ir_version())},
      {"opset", std::to_string(opset)},
      {"model_version", proto.has_model_version() ? std::to_string(proto.model_version()) : ""},
      {"doc_string", proto.doc_string()},
      {"domain", proto.domain()},
      {"graph_name", proto.graph().name()},
      {"graph_doc_string", proto.graph().doc_string()}};
  std::erase_if(metadata, [](const auto &entry) { return entry.second.empty(); });
  return metadata;
}

std::string whyNotAModel(std::string_view bytes) {
  if (bytes.empty())
    return "it is empty";
  if (bytes.starts_with("version https://git-lfs"))
    return "it is a Git LFS pointer; run `git lfs pull` to get the file";
  if (bytes.starts_with("\x89PLIANT"))
    return "it is an artifact that Pliant has already compiled";
  if (bytes.starts_with("\x80\x02") || bytes.starts_with("\x80\x04"))
    return "it is a Python pickle, such as a PyTorch checkpoint; export the model to ONNX first";
  if (bytes.size() > 10 && bytes.substr(4, 6) == std::string_view("\0\0\0\0{\"", 6))
    return "it is a safetensors checkpoint, which holds only weights; export the model to ONNX first";
  if (bytes.starts_with("<!") || bytes.starts_with("<html"))
    return "it is a web page; download the file itself";
  if (bytes.starts_with("PK\x03\x04"))
    return "it is a zip archive, such as a PyTorch checkpoint; export the model to ONNX first";
  return "it is cut short, damaged or in another format";
}

} // namespace

std::vector<const GraphDef *> NodeDef::subgraphs() const {
  std::vector<const GraphDef *> graphs;
  for (const auto &[_, attribute] : attributes)
    if (const auto *graph = std::get_if<std::shared_ptr<const GraphDef>>(&attribute))
      graphs.push_back(graph->get());
  return graphs;
}

ModelDef parseModel(std::string_view bytes, const std::string &name) {
  onnx::ModelProto proto;
  std::optional<std::string> skeleton = withoutInlineData(bytes);
  if (!skeleton || !proto.ParseFromString(*skeleton) || !proto.has_graph())
    throw CompileError(name + " is not an ONNX model: " + whyNotAModel(bytes));
  if (proto.opset_import_size() == 0 && proto.ir_version() >= 3)
    throw CompileError(name + " names no opset: it may be cut short");

  ModelDef model{.opset = opsetOf(proto, isStandard, proto.opset_import_size() == 0)};
  model.graph = GraphConverter(proto, model.opset).convert(proto.graph());
  model.header = headerOf(proto, model.opset);
  for (const onnx::StringStringEntryProto &entry : proto.metadata_props())
    if (!entry.key().empty())
      model.properties[entry.key()] = entry.value();
  return model;
}

TensorDef parseTensor(std::string_view bytes, const std::string &name) {
  TensorProto proto;
  if (!std::in_range<int>(bytes.size()) || !proto.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) ||
      proto.data_type() == 0)
    throw CompileError(name + " is not an ONNX tensor: " + whyNotAModel(bytes));
  if (!proto.has_raw_data())
    return convertTensor(proto);
  std::string raw = std::move(*proto.mutable_raw_data());
  proto.clear_raw_data();
  TensorDef tensor = convertTensor(proto);
  tensor.data = std::move(raw);
  tensor.isRaw = true;
  return tensor;
}

std::string dataTypeName(int64_t dataType) {
  if (!std::in_range<int>(dataType) || !TensorProto::DataType_IsValid(static_cast<int>(dataType)))
    return "number " + std::to_string(dataType);
  return llvm::StringRef(TensorProto::DataType_Name(static_cast<int>(dataType))).lower();
}

} // namespace pliant::importer
