#include "provider/Context.h"

#include "provider/OnnxWriter.h"
#include "runtime/format/AtomicFile.h"

#include <sstream>
#include <utility>

namespace pliant::provider {
namespace {

namespace fs = std::filesystem;
using namespace ort;

constexpr const char *kOperator = "EPContext", *kDomain = "com.microsoft";

/// Empty if there is none.
std::string attributeOf(const Node &node, std::string_view name, OrtOpAttrType type) {
  for (const OrtOpAttr *each : askAll<const OrtOpAttr *>(Node_GetNumAttributes, Node_GetAttributes, node.handle))
    if (askText(OpAttr_GetName, each) == name)
      return attributeBytes(each, type);
  return "";
}

/// The first of the two that is known.
fs::path eitherPath(const fs::path &first, const fs::path &second) {
  if (first.empty() && second.empty())
    throw Failure("Pliant's artifacts lie beside the context model, so one in memory needs ep.context_file_path, or "
                  "ep.context_embed_mode = 1",
                  OrtErrorCode::InvalidArgument);
  return first.empty() ? second : first;
}

std::vector<const char *> pointersTo(const std::vector<std::string> &names) {
  std::vector<const char *> pointers(names.size());
  std::ranges::transform(names, pointers.begin(), &std::string::c_str);
  return pointers;
}

} // namespace

bool isOwnContext(const Node &node) {
  return node.type == kOperator && node.domain == kDomain &&
         attributeOf(node, "source", OrtOpAttrType::String) == kName;
}

std::vector<std::string> weightsInContext(const Node &node) {
  std::vector<std::string> names;
  std::istringstream notes(attributeOf(node, "notes", OrtOpAttrType::String));
  for (std::string name; std::getline(notes, name, '\0');)
    names.push_back(name);
  return names;
}

std::shared_ptr<const runtime::Artifact> readContext(const Node &node, const Graph &graph, const Settings &settings) {
  const std::string context = attributeOf(node, "ep_cache_context", OrtOpAttrType::String);
  if (attributeOf(node, "embed_mode", OrtOpAttrType::Int) != std::string(sizeof(int64_t), '\0'))
    return std::make_shared<runtime::Artifact>("node '" + node.name + "'", std::as_bytes(std::span(context)));
  const fs::path relative = fs::path(context).lexically_normal();
  if (relative.empty() || relative.is_absolute() || *relative.begin() == ".." ||
      context.find('\0') != std::string::npos)
    throw Failure("node '" + node.name + "' has its artifact in '" + context + "', which is outside the model's folder",
                  OrtErrorCode::InvalidGraph);
  return std::make_shared<runtime::Artifact>(eitherPath(graph.modelPath, settings.contextModel).parent_path() /
                                             relative);
}

OrtNode *writeContext(const runtime::Artifact &artifact, const PortNames &names, const std::string &nodeName,
                      const Graph &graph, const Settings &settings) {
  std::string_view context(reinterpret_cast<const char *>(artifact.bytes().data()), artifact.bytes().size());
  std::string fileName;
  if (!settings.embedsContext) {
    // Named by its contents, so that it never replaces the artifact of an earlier context model.
    const fs::path model = eitherPath(settings.contextModel, graph.modelPath);
    fileName = model.stem().string() + "_" + std::to_string(std::hash<std::string_view>()(context)) + ".pliant";
    format::writeFile(model.parent_path() / fileName, context);
    context = fileName;
  } else if (!std::in_range<int>(context.size())) {
    throw Failure("a part of more than 2 GiB cannot be embedded; set ep.context_embed_mode to 0");
  }

  std::vector<Owned<OrtOpAttr, ReleaseOpAttr>> attributes;
  const auto add = [&](const char *name, const void *data, size_t count, OrtOpAttrType type) {
    attributes.emplace_back(ask<OrtOpAttr *>(CreateOpAttr, name, data, static_cast<int>(count), type));
  };
  const auto addText = [&](const char *name, std::string_view text) {
    add(name, text.data(), text.size(), OrtOpAttrType::String);
  };
  const int64_t embeds = settings.embedsContext;
  add("embed_mode", &embeds, 1, OrtOpAttrType::Int);
  addText("ep_cache_context", context);
  addText("ep_sdk_version", PLIANT_VERSION);
  std::string notes;
  for (const std::string &weight : names.weights)
    notes += weight + '\0';
  if (!notes.empty())
    addText("notes", notes);
  addText("partition_name", nodeName);
  addText("source", kName);

  // The node takes over its attributes.
  std::vector<OrtOpAttr *> given(attributes.size());
  std::ranges::transform(attributes, given.begin(), [](auto &attribute) { return attribute.release(); });
  const std::vector<const char *> inputs = pointersTo(names.inputs), outputs = pointersTo(names.outputs);
  return ask<OrtNode *>(CreateNode, kOperator, kDomain, nodeName.c_str(), inputs.data(), inputs.size(), outputs.data(),
                        outputs.size(), given.data(), given.size());
}

} // namespace pliant::provider
