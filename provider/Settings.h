// What a session's options ask of the provider.
#pragma once

#include "provider/Ort.h"

#include <filesystem>
#include <map>

namespace pliant::provider {

inline constexpr const char *kName = "PliantExecutionProvider";

/// What becomes of the subgraphs of an If, a Loop or a Scan.
enum class Subgraphs : uint8_t {
  Apart, ///< Each gets parts of its own.
  Whole, ///< A part takes them with their node.
  Left,
};

struct Settings {
  /// Throws if a provider option is unknown, or has a value that it cannot take.
  explicit Settings(const OrtSessionOptions *options);

  /// One use of a compile option.
  struct Flag {
    std::string name, text;
  };
  std::vector<Flag> flags;
  std::string compiler;
  bool takesSmallParts = false;
  Subgraphs subgraphs;

  bool writesContext = false, embedsContext = false;
  std::filesystem::path contextModel; ///< Empty if the options do not say where it lies.

private:
  void addProviderOption(const std::string &name, const std::string &value);
};

/// The initializers that the options replace. ONNX Runtime shows a provider the model's own values for them, and puts
/// the others in their place only afterwards.
class Replacements {
public:
  explicit Replacements(const OrtSessionOptions *options);

  bool contains(const std::string &name);

private:
  float element = 0;
  ort::Owned<OrtValue, ort::ReleaseValue> anyTensor;
  ort::Owned<OrtSessionOptions, ort::ReleaseSessionOptions> copy;
  std::map<std::string, bool> known;
};

} // namespace pliant::provider
