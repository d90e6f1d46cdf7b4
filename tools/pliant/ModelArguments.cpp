#include "tools/pliant/ModelArguments.h"

#include "compiler/driver/Driver.h"
#include "compiler/driver/Plugins.h"
#include "compiler/driver/Sources.h"
#include "compiler/support/FileExtension.h"
#include "runtime/format/Container.h"
#include "runtime/format/ProtectedFiles.h"
#include "tools/pliant/Data.h"

#include <fstream>

namespace pliant::tool {

bool ModelArguments::namesArtifact() const {
  std::array<char, format::kMagic.size()> start = {};
  if (std::error_code ignored; std::filesystem::is_regular_file(path, ignored))
    std::ifstream(path, std::ios::binary).read(start.data(), start.size());
  return start == format::kMagic || extensionOf(path) == ".pliant";
}

void ModelArguments::protectFiles(const std::filesystem::path &output) const {
  if (namesArtifact())
    format::protectFile(path, "the model");
  else
    protectSources(path, compile);
  for (const std::filesystem::path &plugin : compile.get<DriverOptions>().plugins)
    format::protectFile(plugin, "a plugin");
  if (const auto &calibration = compile.get<CalibrationOptions>(); !calibration.samples.empty())
    protectSamples(calibration.samples);
  for (const std::string &text : inputs)
    format::protectFile(text.substr(text.find('=') + 1), "an input");
  format::refuseIfProtected(output);
}

measure::Sizes ModelArguments::takeSizes() {
  const bool compiled = namesArtifact();
  measure::Sizes sizes;
  for (const auto &[name, range] : compile.get<ShapeOptions>().dims) {
    if (compiled && range.least != range.most)
      throw UsageError("--dim takes one size for '" + name + "', as " + path.string() + " is already compiled");
    if (compiled)
      sizes[name] = range.least;
  }
  if (compiled)
    compile.edit<ShapeOptions>().dims.clear();
  return sizes;
}

measure::Artifact ModelArguments::open() const {
  if (namesArtifact()) {
    // A cache may be named on every command line, whatever the model is.
    for (const Option &option : optionsOf(allProviders()))
      if (!option.print(compile).empty() && option.flag != "cache-dir" && option.flag != "plugin")
        throw UsageError("--" + option.flag + " is for a source model, but " + path.string() + " is already compiled");
    return measure::openArtifact(path);
  }
  if (!compile.get<DebugOptions>().stopAfter.empty())
    throw UsageError("--stop-after is only for 'pliant compile'");
  measure::Artifact artifact;
  withArtifact(path, compile, [&](const std::filesystem::path &file) { artifact = measure::openArtifact(file); });
  return artifact;
}

measure::Model ModelArguments::load(const pliant_artifact &artifact) const {
  return measure::createModel(
      artifact, {sizeof(pliant_model_options), threads, memoryLimit, maxCpu.empty() ? nullptr : maxCpu.c_str()});
}

measure::Feed ModelArguments::readInputs(const pliant_model &model) const {
  measure::Feed feed;
  for (const std::string &text : inputs) {
    const size_t equals = text.find('=');
    if (equals == std::string::npos)
      throw UsageError("--input '" + text + "': expected NAME=FILE.npy");
    const std::string name = text.substr(0, equals);
    if (feed.contains(name))
      throw UsageError("--input '" + text + "': '" + name + "' is given twice");
    feed[name] = readInput(model, name, text.substr(equals + 1));
  }
  return feed;
}

} // namespace pliant::tool
