#include "tools/pliant/Description.h"

#include "measure/Runtime.h"

#include "llvm/ADT/StringExtras.h"

namespace pliant::tool {

namespace json = llvm::json;

json::Value parseDescription(const pliant_artifact &artifact) {
  llvm::Expected<json::Value> parsed = json::parse(pliant_artifact_description(&artifact));
  if (!parsed)
    throw measure::RuntimeError(PLIANT_ERROR_ARTIFACT,
                                "the artifact's description is damaged: " + llvm::toString(parsed.takeError()));
  return std::move(*parsed);
}

const json::Value &member(const json::Value &object, llvm::StringRef key) {
  static const json::Value kNull = nullptr;
  const json::Value *value = object.getAsObject() ? object.getAsObject()->get(key) : nullptr;
  return value ? *value : kNull;
}

double number(const json::Value &object, llvm::StringRef key) { return member(object, key).getAsNumber().value_or(0); }

llvm::ArrayRef<json::Value> items(const json::Value &array) {
  const json::Array *values = array.getAsArray();
  return values ? llvm::ArrayRef(values->data(), values->size()) : llvm::ArrayRef<json::Value>();
}

std::string plainText(const json::Value &value) {
  if (const std::optional<llvm::StringRef> text = value.getAsString())
    return text->str();
  if (value.kind() == json::Value::Number || value.kind() == json::Value::Boolean)
    return llvm::formatv("{0}", value);

  std::vector<std::string> parts;
  if (const json::Object *object = value.getAsObject())
    for (const auto *entry : json::sortedElements(*object))
      parts.push_back(entry->first.str() + "=" + plainText(entry->second));
  for (const json::Value &item : items(value))
    parts.push_back(plainText(item));
  return llvm::join(parts, ", ");
}

} // namespace pliant::tool
