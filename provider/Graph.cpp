#include "provider/Graph.h"

#include <algorithm>
#include <set>

namespace pliant::provider {
namespace {

using namespace ort;

void readType(const OrtValueInfo *info, Value &value) {
  const OrtTypeInfo *type = nullptr;
  if (!succeeds(GetValueInfoTypeInfo(info, &type)) || !type ||
      ask<ONNXType>(GetOnnxTypeFromTypeInfo, type) != ONNXType::Tensor)
    return;
  const auto *tensor = ask<const OrtTensorTypeAndShapeInfo *>(CastTypeInfoToTensorInfo, type);
  value.type = ask<ONNXTensorElementDataType>(GetTensorElementType, tensor);
  if (!TensorTypeAndShape_HasShape(tensor))
    return;
  value.shape = askAll<int64_t>(GetDimensionsCount, GetDimensions, tensor);
  for (const char *name : askAll<const char *>(GetDimensionsCount, GetSymbolicDimensions, tensor))
    value.sizeNames.emplace_back(name ? name : "");
}

} // namespace

void Value::learn(const std::vector<int64_t> &sizes) {
  if (!shape || shape->size() != sizes.size()) {
    shape = sizes;
    sizeNames.assign(sizes.size(), "");
  }
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    if (sizes[axis] >= 0)
      (*shape)[axis] = sizes[axis];
}

Graph::Graph(const OrtGraph *handle, Replacements &replacements) : modelPath(askText(Graph_GetModelPath, handle)) {
  if (const auto *parent = ask<const OrtNode *>(Graph_GetParentNode, handle))
    owner = askText(Node_GetOperatorType, parent);
  const auto valueOf = [&](const OrtValueInfo *info) {
    const auto [entry, isNew] = values.try_emplace(askText(GetValueInfoName, info));
    Value &value = entry->second;
    if (isNew) {
      value.name = entry->first;
      readType(info, value);
      if (ask<bool>(ValueInfo_IsConstantInitializer, info)) {
        value.isReplaced = replacements.contains(value.name);
        value.constant = value.isReplaced ? nullptr : info;
      }
    }
    return &value;
  };
  const auto valuesOf = [&](auto count, auto list, const auto *object) {
    std::vector<Value *> found;
    for (const OrtValueInfo *info : askAll<const OrtValueInfo *>(count, list, object))
      found.push_back(info ? valueOf(info) : nullptr);
    return found;
  };

  const auto handles = askAll<const OrtNode *>(Graph_GetNumNodes, Graph_GetNodes, handle);
  nodes.reserve(handles.size());
  for (const OrtNode *each : handles) {
    Node &node = nodes.emplace_back(Node{.handle = each,
                                         .position = nodes.size(),
                                         .name = askText(Node_GetName, each),
                                         .type = askText(Node_GetOperatorType, each),
                                         .domain = askText(Node_GetDomain, each),
                                         .inputs = valuesOf(Node_GetNumInputs, Node_GetInputs, each),
                                         .outputs = valuesOf(Node_GetNumOutputs, Node_GetOutputs, each),
                                         .read = valuesOf(Node_GetNumImplicitInputs, Node_GetImplicitInputs, each),
                                         .isTaken = !askText(Node_GetEpName, each).empty()});
    node.read.insert(node.read.begin(), node.inputs.begin(), node.inputs.end());
    std::erase(node.read, nullptr);
    for (Value *value : node.read)
      value->readers.push_back(&node);
    for (Value *value : node.outputs)
      if (value)
        value->maker = &node;
  }
  for (Value *value : valuesOf(Graph_GetNumOutputs, Graph_GetOutputs, handle))
    value->isOutput = true;

  std::vector<const char *> domains(ask<size_t>(Graph_GetNumOperatorSets, handle));
  std::vector<int64_t> versions(domains.size());
  check(Graph_GetOperatorSets(handle, domains.data(), versions.data(), domains.size()));
  for (size_t i = 0; i < domains.size(); ++i)
    opsets[domains[i]] = versions[i];
}

Region::Region(std::vector<const Node *> members) : nodes(std::move(members)) {
  const std::set<const Node *> inside(nodes.begin(), nodes.end());
  std::set<const Value *> seen;
  for (const Node *node : nodes) {
    for (Value *value : node->read)
      if (!inside.contains(value->maker) && seen.insert(value).second)
        (value->constant ? constants : inputs).push_back(value);
    for (Value *value : node->outputs) {
      const bool isRead =
          value && !std::ranges::all_of(value->readers, [&](const Node *reader) { return inside.contains(reader); });
      feedsOthers |= isRead;
      if (isRead || (value && value->isOutput))
        outputs.push_back(value);
    }
  }
}

} // namespace pliant::provider
