#include "provider/Settings.h"

#include "compiler/config/Providers.h"
#include "compiler/support/Error.h"

#include <algorithm>
#include <cstring>
#include <dlfcn.h>
#include <sstream>

namespace pliant::provider {
namespace {

namespace fs = std::filesystem;
using namespace ort;

/// These change a model's inputs and outputs, which are ONNX Runtime's to decide, or leave no artifact.
constexpr std::array kRefused = {"constants", "overrides", "state", "export", "export_name", "stop_after", "task"};

/// The one that was installed with this library, or else the one on the PATH.
std::string defaultCompiler() {
  Dl_info library{};
  dladdr(&kRefused, &library);
  const fs::path beside = fs::path(library.dli_fname).parent_path() / "../bin/pliant";
  return fs::exists(beside) ? fs::absolute(beside).string() : "pliant";
}

Subgraphs subgraphsFor(bool writesContext) {
  const auto isAtLeast = [](const char *least) { return strverscmp(release, least) >= 0; };
  // A context model can have parts only in its main graph. Earlier, a part is not given what only its subgraphs read.
  if (writesContext)
    return isAtLeast("1.27") ? Subgraphs::Whole : Subgraphs::Left;
  // Earlier, the parts of two graphs get the same name.
  return isAtLeast("1.24.4") ? Subgraphs::Apart : Subgraphs::Left;
}

} // namespace

Settings::Settings(const OrtSessionOptions *options) : compiler(defaultCompiler()) {
  const Owned<OrtKeyValuePairs, ReleaseKeyValuePairs> entries(
      ask<OrtKeyValuePairs *>(GetSessionOptionsConfigEntries, options));
  const char *const *keys = nullptr, *const *values = nullptr;
  size_t count = 0;
  GetKeyValuePairs(entries.get(), &keys, &values, &count);
  // In order, so that the same options make the same key for the cache.
  std::map<std::string, std::string> sorted;
  for (size_t i = 0; i < count; ++i)
    sorted[keys[i]] = values[i];

  constexpr std::string_view kPrefix = "ep.pliantexecutionprovider.";
  try {
    for (const auto &[key, value] : sorted)
      if (key.starts_with(kPrefix))
        addProviderOption(key.substr(kPrefix.size()), value);
  } catch (const CompileError &error) {
    throw Failure(std::string(kName) + ": " + error.what(), OrtErrorCode::InvalidArgument);
  }
  writesContext = sorted["ep.context_enable"] == "1";
  embedsContext = sorted["ep.context_embed_mode"] == "1";
  subgraphs = subgraphsFor(writesContext);
  contextModel = sorted["ep.context_file_path"];
}

void Settings::addProviderOption(const std::string &name, const std::string &value) {
  if (name == "compiler") {
    compiler = value;
  } else if (name == "small_parts") {
    takesSmallParts = value == "take";
    if (!takesSmallParts && value != "leave")
      throw CompileError("small_parts is '" + value + "', but must be leave or take");
  } else if (std::ranges::find(kRefused, name) != kRefused.end()) {
    throw CompileError("the option '" + name + "' is not for a model that ONNX Runtime runs");
  } else {
    const Option option = findPythonOption(name);
    CompileOptions checked;
    std::istringstream texts(value);
    for (std::string text; std::getline(texts, text, option.repeatable ? ',' : '\0');) {
      option.apply(checked, text);
      flags.push_back({option.flag, text});
    }
  }
}

Replacements::Replacements(const OrtSessionOptions *options)
    : copy(ask<OrtSessionOptions *>(CloneSessionOptions, options)) {
  const Owned<OrtMemoryInfo, ReleaseMemoryInfo> memory(
      ask<OrtMemoryInfo *>(CreateCpuMemoryInfo, OrtAllocatorType::Device, OrtMemType::Default));
  const int64_t size = 1;
  anyTensor.reset(ask<OrtValue *>(CreateTensorWithDataAsOrtValue, memory.get(), &element, sizeof element, &size,
                                  size_t{1}, ONNXTensorElementDataType::Float));
}

// Nothing lists them, but options refuse to take a name twice.
bool Replacements::contains(const std::string &name) {
  const auto [entry, isNew] = known.try_emplace(name);
  if (isNew)
    entry->second = !succeeds(AddInitializer(copy.get(), name.c_str(), anyTensor.get()));
  return entry->second;
}

} // namespace pliant::provider
