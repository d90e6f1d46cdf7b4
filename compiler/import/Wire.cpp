#include "compiler/import/Wire.h"

#include "compiler/support/Error.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <array>
#include <climits>
#include <vector>

namespace pliant::importer {
namespace {

using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

// The numbers below are those of onnx.proto, where they can never change.
constexpr int kFloatData = 4, kRawData = 9, kDoubleData = 10;
constexpr int64_t kFloatType = 1, kDoubleType = 11;

enum class Kind : uint8_t { Model, Graph, Function, Node, Attribute, Sparse, Tensor };

struct Nesting {
  Kind parent;
  int field;
  Kind child;
};
constexpr auto kWaysToATensor = std::to_array<Nesting>({{Kind::Model, 7, Kind::Graph},
                                                        {Kind::Model, 25, Kind::Function},
                                                        {Kind::Function, 7, Kind::Node},
                                                        {Kind::Function, 11, Kind::Attribute},
                                                        {Kind::Graph, 15, Kind::Sparse},
                                                        {Kind::Attribute, 22, Kind::Sparse},
                                                        {Kind::Sparse, 1, Kind::Tensor},
                                                        {Kind::Sparse, 2, Kind::Tensor},
                                                        {Kind::Graph, 1, Kind::Node},
                                                        {Kind::Graph, 5, Kind::Tensor},
                                                        {Kind::Node, 5, Kind::Attribute},
                                                        {Kind::Attribute, 5, Kind::Tensor},
                                                        {Kind::Attribute, 6, Kind::Graph}});

/// Three messages make a level of subgraph, and protobuf's own parser stops at 100.
constexpr int kDeepestGraph = 24;

struct Field {
  int number;
  std::string_view whole;
  std::optional<std::string_view> payload; ///< If it is length-delimited.
};

std::optional<std::vector<Field>> split(std::string_view message) {
  CodedInputStream stream(reinterpret_cast<const uint8_t *>(message.data()), static_cast<int>(message.size()));
  std::vector<Field> fields;
  for (size_t start = 0; start < message.size(); start = stream.CurrentPosition()) {
    uint32_t tag = stream.ReadTag();
    Field field{WireFormatLite::GetTagFieldNumber(tag)};
    if (WireFormatLite::GetTagWireType(tag) == WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
      int length = 0;
      if (!stream.ReadVarintSizeAsInt(&length) || !stream.Skip(length))
        return std::nullopt;
      field.payload = message.substr(stream.CurrentPosition() - length, length);
    } else if (!WireFormatLite::SkipField(&stream, tag)) {
      return std::nullopt;
    }
    field.whole = message.substr(start, stream.CurrentPosition() - start);
    // Lists of numbers, such as a forest's, have a field for each of millions of entries. Here they are one.
    if (Field *last = fields.empty() ? nullptr : &fields.back();
        last && last->number == field.number && !last->payload && !field.payload)
      last->whole = {last->whole.data(), last->whole.size() + field.whole.size()};
    else
      fields.push_back(field);
  }
  return fields;
}

void appendField(std::string &message, int number, std::string_view payload) {
  std::array<uint8_t, 16> header{};
  uint8_t *end = WireFormatLite::WriteTagToArray(number, WireFormatLite::WIRETYPE_LENGTH_DELIMITED, header.data());
  end = CodedOutputStream::WriteVarint64ToArray(payload.size(), end);
  message.append(header.data(), end).append(payload);
}

std::string rewriteTensor(const std::vector<Field> &fields, std::string_view file) {
  auto holdsElements = [](const Field &field) {
    return field.number == kRawData || field.number == kFloatData || field.number == kDoubleData;
  };
  bool inOneRun = std::ranges::count_if(fields, holdsElements) == 1;
  std::string rewritten;
  for (const Field &field : fields) {
    if (field.payload && (field.number == kRawData || (inOneRun && holdsElements(field)))) {
      int64_t type = field.number == kFloatData ? kFloatType : field.number == kDoubleData ? kDoubleType : 0;
      InlineData data{static_cast<uint64_t>(field.payload->data() - file.data()), field.payload->size(), type};
      appendField(rewritten, kRawData, {reinterpret_cast<const char *>(&data), sizeof data});
    } else {
      rewritten += field.whole;
    }
  }
  return rewritten;
}

std::optional<std::string> rewrite(Kind kind, std::string_view message, std::string_view file, int graphDepth) {
  if (graphDepth > kDeepestGraph)
    throw CompileError("the model nests graphs more than " + std::to_string(kDeepestGraph) + " deep");
  auto fields = split(message);
  if (!fields)
    return std::nullopt;
  if (kind == Kind::Tensor)
    return rewriteTensor(*fields, file);
  std::string rewritten;
  for (const Field &field : *fields) {
    const auto *way = std::ranges::find_if(
        kWaysToATensor, [&](const Nesting &each) { return each.parent == kind && each.field == field.number; });
    if (way == kWaysToATensor.end() || !field.payload)
      rewritten += field.whole;
    else if (auto child = rewrite(way->child, *field.payload, file, graphDepth + (way->child == Kind::Graph)))
      appendField(rewritten, field.number, *child);
    else
      return std::nullopt;
  }
  return rewritten;
}

} // namespace

std::optional<std::string> withoutInlineData(std::string_view model) {
  if (model.size() >= INT_MAX)
    throw CompileError("an ONNX file cannot exceed 2 GiB: save the model with external data");
  return rewrite(Kind::Model, model, model, 0);
}

} // namespace pliant::importer
