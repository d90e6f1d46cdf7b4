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
  value.certainSizes.assign(value.shape->size(), -1);
}

void readSubgraphs(Node &node, Replacements &replacements) {
  std::vector<const OrtGraph *> handles(ask<size_t>(Node_GetNumSubgraphs, node.handle));
  std::vector<const char *> names(handles.size());
  if (!handles.empty())
    check(Node_GetSubgraphs(node.handle, handles.data(), handles.size(), names.data()));
  for (size_t i = 0; i < handles.size(); ++i)
    node.subgraphs[names[i]] = std::make_unique<Graph>(handles[i], replacements);
}

} // namespace

void Value::learn(const std::vector<int64_t> &sizes) {
  if (!shape || shape->size() != sizes.size()) {
    shape = sizes;
    sizeNames.assign(sizes.size(), "");
    certainSizes.assign(sizes.size(), -1);
  }
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    if (sizes[axis] >= 0)
      (*shape)[axis] = certainSizes[axis] = sizes[axis];
}

bool Node::contains(const std::function<bool(const Node &)> &holds) const {
  return holds(*this) || std::ranges::any_of(subgraphs, [&](const auto &each) {
           return std::ranges::any_of(each.second->nodes, [&](const Node &inner) { return inner.contains(holds); });
         });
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
      value.isFromOutside = ask<bool>(ValueInfo_IsFromOuterScope, info);
      if (ask<bool>(ValueInfo_IsConstantInitializer, info)) {
        if (value.shape)
          value.certainSizes = *value.shape;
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
    readSubgraphs(node, replacements);
    node.read.insert(node.read.begin(), node.inputs.begin(), node.inputs.end());
    std::erase(node.read, nullptr);
    for (Value *value : node.read)
      value->readers.push_back(&node);
    for (Value *value : node.outputs)
      if (value)
        value->maker = &node;
  }
  inputs = valuesOf(Graph_GetNumInputs, Graph_GetInputs, handle);
  outputs = valuesOf(Graph_GetNumOutputs, Graph_GetOutputs, handle);
  for (Value *value : outputs)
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

bool Region::contains(const std::function<bool(const Node &)> &holds) const {
  return std::ranges::any_of(nodes, [&](const Node *node) { return node->contains(holds); });
}

} // namespace pliant::provider
