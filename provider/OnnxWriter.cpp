#include "provider/OnnxWriter.h"

#include <algorithm>
#include <sstream>

namespace pliant::provider {
namespace {

using namespace ort;

/// A protobuf message. The fields' numbers are those of onnx.proto.
class Message {
public:
  Message &number(int field, int64_t value) {
    varint(field << 3);
    varint(value);
    return *this;
  }
  Message &text(int field, std::string_view value) {
    varint(field << 3 | 2);
    varint(value.size());
    bytes += value;
    return *this;
  }
  Message &part(int field, const Message &inner) { return text(field, inner.bytes); }
  Message &fixed32(int field, std::string_view value) {
    varint(field << 3 | 5);
    bytes += value;
    return *this;
  }

  std::string bytes;

private:
  void varint(uint64_t value) {
    for (; value >= 0x80; value >>= 7)
      bytes += static_cast<char>(value | 0x80);
    bytes += static_cast<char>(value);
  }
};

// NOLINTBEGIN(performance-enum-size)
enum ModelField { IrVersion = 1, ModelGraph = 7, OpsetImport = 8 };
enum GraphField { GraphNode = 1, Initializer = 5, GraphInput = 11, GraphOutput = 12 };
enum NodeField { NodeInput = 1, NodeOutput = 2, NodeName = 3, OpType = 4, NodeAttribute = 5, NodeDomain = 7 };
enum TensorField { Dims = 1, DataType = 2, TensorName = 8, RawData = 9, ExternalData = 13, DataLocation = 14 };
enum AttributeField {
  AttributeName = 1,
  F = 2,
  I = 3,
  S = 4,
  T = 5,
  G = 6,
  Floats = 7,
  Ints = 8,
  Strings = 9,
  Kind = 20
};
// NOLINTEND(performance-enum-size)

Message tensorHeader(const TensorView &tensor) {
  Message message;
  for (const int64_t size : tensor.shape)
    message.number(Dims, size);
  return message.number(DataType, static_cast<int>(tensor.type));
}

Message encodeAttribute(const OrtOpAttr *attribute) {
  Message message;
  message.text(AttributeName, askText(OpAttr_GetName, attribute));
  const auto type = ask<OrtOpAttrType>(OpAttr_GetType, attribute);
  if (type == OrtOpAttrType::Tensor) {
    const Owned<OrtValue, ReleaseValue> value(ask<OrtValue *>(OpAttr_GetTensorAttributeAsOrtValue, attribute));
    const TensorView tensor(value.get());
    if (tensor.type > ONNXTensorElementDataType::Int4) // From there on, ONNX numbers the types differently.
      throw Failure("an attribute has a rare type");
    return message.number(Kind, 4).part(T, tensorHeader(tensor).text(RawData, tensor.bytes));
  }
  const std::string bytes = attributeBytes(attribute, type);
  const auto addIntegers = [&](int field) {
    std::vector<int64_t> values(bytes.size() / sizeof(int64_t));
    std::ranges::copy(bytes, reinterpret_cast<char *>(values.data()));
    for (const int64_t value : values)
      message.number(field, value);
    return message;
  };
  switch (type) {
  case OrtOpAttrType::Float:
    return message.number(Kind, 1).fixed32(F, bytes);
  case OrtOpAttrType::Int:
    return addIntegers(I).number(Kind, 2);
  case OrtOpAttrType::String:
    return message.number(Kind, 3).text(S, bytes);
  case OrtOpAttrType::Floats:
    return message.number(Kind, 6).text(Floats, bytes);
  case OrtOpAttrType::Ints:
    return addIntegers(Ints).number(Kind, 7);
  case OrtOpAttrType::Strings: {
    std::istringstream texts(bytes);
    for (std::string text; std::getline(texts, text, '\0');)
      message.text(Strings, text);
    return message.number(Kind, 8);
  }
  default:
    throw Failure("an attribute is of a rare kind");
  }
}

/// All but its subgraphs. They come in no fixed order, and the cache goes by the model's bytes.
std::vector<std::string> encodePlainAttributes(const Node &node) {
  std::vector<std::string> attributes;
  for (const OrtOpAttr *each : askAll<const OrtOpAttr *>(Node_GetNumAttributes, Node_GetAttributes, node.handle))
    if (!node.subgraphs.contains(askText(OpAttr_GetName, each)))
      attributes.push_back(encodeAttribute(each).bytes);
  std::ranges::sort(attributes);
  return attributes;
}

/// A ValueInfoProto.
Message encodeValue(const Value &value) {
  Message tensor, shape;
  tensor.number(1, static_cast<int>(value.type));
  if (value.shape) {
    for (size_t axis = 0; axis < value.shape->size(); ++axis)
      if (const int64_t size = value.certainSizes[axis]; size >= 0)
        shape.part(1, Message().number(1, size));
      else
        shape.part(1, Message().text(2, value.sizeNames[axis]));
    tensor.part(2, shape);
  }
  return Message().text(1, value.name).part(2, Message().part(1, tensor));
}

Message encodeConstant(const Value &value, Purpose purpose, ScratchFile &weights) {
  // The importer reads the values of shapes, axes and small tables.
  constexpr size_t kMostInlineBytes = 16 << 10;
  const TensorView tensor(ask<const OrtValue *>(ValueInfo_GetInitializerValue, value.constant));
  Message message = tensorHeader(tensor).text(TensorName, value.name);
  if (tensor.bytes.size() <= kMostInlineBytes)
    return message.text(RawData, tensor.bytes);
  uint64_t offset = 0;
  if (purpose == Purpose::Survey) {
    weights.resize(std::max<uint64_t>(weights.size(), tensor.bytes.size()));
  } else {
    offset = weights.size();
    weights.append(tensor.bytes);
  }
  const auto add = [&](const char *key, uint64_t number) {
    message.part(ExternalData, Message().text(1, key).text(2, std::to_string(number)));
  };
  add("location", ModelFiles::kWeights);
  add("offset", offset);
  add("length", tensor.bytes.size());
  return message.number(DataLocation, 1);
}

Message encodeNode(const Node &node, Purpose purpose, ScratchFile &weights);

Message encodeSubgraph(const Graph &graph, Purpose purpose, ScratchFile &weights) {
  Message body;
  for (const Node &node : graph.nodes)
    body.part(GraphNode, encodeNode(node, purpose, weights));
  for (const auto &[name, value] : graph.values)
    if (value.constant && !value.isFromOutside)
      body.part(Initializer, encodeConstant(value, purpose, weights));
  for (const Value *input : graph.inputs)
    body.part(GraphInput, encodeValue(*input));
  for (const Value *output : graph.outputs)
    body.part(GraphOutput, encodeValue(*output));
  return body;
}

Message encodeNode(const Node &node, Purpose purpose, ScratchFile &weights) {
  Message message;
  for (const Value *input : node.inputs)
    message.text(NodeInput, input ? input->name : "");
  for (const Value *output : node.outputs)
    message.text(NodeOutput, output ? output->name : "");
  message.text(NodeName, node.name).text(OpType, node.type).text(NodeDomain, node.domain);
  for (const std::string &attribute : encodePlainAttributes(node))
    message.text(NodeAttribute, attribute);
  for (const auto &[name, graph] : node.subgraphs)
    message.part(NodeAttribute,
                 Message().text(AttributeName, name).number(Kind, 5).part(G, encodeSubgraph(*graph, purpose, weights)));
  return message;
}

} // namespace

std::string attributeBytes(const OrtOpAttr *attribute, OrtOpAttrType type) {
  // A call with no room fails, and says how much is needed.
  size_t size = 0;
  succeeds(ReadOpAttr(attribute, type, nullptr, 0, &size));
  std::string bytes(size, '\0');
  if (size != 0)
    check(ReadOpAttr(attribute, type, bytes.data(), bytes.size(), &size));
  return bytes;
}

bool hasPlainAttributes(const Node &node) try {
  encodePlainAttributes(node);
  return true;
} catch (const Failure &) {
  return false;
}

void writeModel(const Graph &graph, const Region &region, Purpose purpose, ModelFiles &files) {
  constexpr int kIrVersion = 10;
  files.model.resize(0);
  files.weights.resize(0);
  Message body;
  for (const Node *node : region.nodes)
    body.part(GraphNode, encodeNode(*node, purpose, files.weights));
  for (const Value *constant : region.constants)
    body.part(Initializer, encodeConstant(*constant, purpose, files.weights));
  for (const Value *input : region.inputs)
    body.part(GraphInput, encodeValue(*input));
  for (const Node *node : region.nodes)
    for (const Value *made : node->outputs)
      if (made && purpose == Purpose::Survey)
        body.part(GraphInput, encodeValue(*made));
  for (const Value *output : region.outputs)
    body.part(GraphOutput, encodeValue(*output));

  Message model;
  model.number(IrVersion, kIrVersion).part(ModelGraph, body);
  for (const auto &[domain, version] : graph.opsets)
    if (domain.empty() || region.contains([&](const Node &node) { return node.domain == domain; }))
      model.part(OpsetImport, Message().text(1, domain).number(2, version));
  files.model.append(model.bytes);
}

} // namespace pliant::provider
