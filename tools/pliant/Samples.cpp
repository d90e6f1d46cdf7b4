#include "tools/pliant/Samples.h"

#include "compiler/support/Error.h"
#include "measure/Compare.h"
#include "tools/pliant/Data.h"
#include "tools/pliant/Description.h"

#include "llvm/ADT/ScopeExit.h"

#include <cstdio>

namespace pliant::tool {
namespace {

namespace fs = std::filesystem;

NpyArray copyOf(pliant_tensor *tensor) {
  if (!tensor)
    return {};
  NpyArray array{static_cast<format::ElementType>(pliant_tensor_type(tensor)),
                 {pliant_tensor_shape(tensor), pliant_tensor_shape(tensor) + pliant_tensor_rank(tensor)}};
  size_t bytes = format::findElementType(array.type)->size;
  for (int64_t size : array.shape)
    bytes *= size;
  const auto *data = static_cast<const std::byte *>(pliant_tensor_data(tensor));
  array.data.assign(data, data + bytes);
  return array;
}

class LoadedProbe : public quantize::Probe {
public:
  explicit LoadedProbe(const fs::path &path)
      : artifact(measure::openArtifact(path)), model(measure::createModel(*artifact, {sizeof(pliant_model_options)})) {
    const llvm::json::Value description = parseDescription(*artifact);
    for (const llvm::json::Value &state : items(member(description, "state")))
      stateInputs.push_back(plainText(member(state, "input")));
  }

  std::vector<NpyArray> run(const fs::path &sample, const measure::Feed &more) override try {
    measure::Feed feed = readSample(*model, sample);
    for (const auto &[name, array] : feed)
      if (measure::holdsNan(array))
        throw CompileError("--calibrate: " + sample.string() + ": input '" + name + "' holds a NaN");
    feed.insert(more.begin(), more.end());
    return stateInputs.empty() ? runPlain(feed) : runInNewState(feed);
  } catch (const measure::RuntimeError &error) {
    throw CompileError("--calibrate: " + sample.string() + ": " + error.what());
  }

private:
  static std::vector<NpyArray> copiesOf(std::span<pliant_tensor *const> tensors) {
    std::vector<NpyArray> arrays;
    std::ranges::transform(tensors, std::back_inserter(arrays), copyOf);
    return arrays;
  }

  std::vector<NpyArray> runPlain(const measure::Feed &feed) { return copiesOf(measure::Request(*model, feed).run()); }

  /// A sample may leave the state's inputs out, or give what they are to start as.
  std::vector<NpyArray> runInNewState(const measure::Feed &feed) {
    std::vector<pliant_input> held, given;
    for (const auto &[name, array] : feed)
      (llvm::is_contained(stateInputs, name) ? held : given).push_back(measure::inputFor(name, array));
    pliant_state *state = nullptr;
    std::vector<pliant_tensor *> outputs(pliant_model_output_count(model.get()));
    const llvm::scope_exit release([&] {
      llvm::for_each(outputs, pliant_tensor_destroy);
      pliant_state_destroy(state);
    });
    constexpr int64_t kMostPositions = 1 << 20;
    const pliant_state_options options{sizeof options, kMostPositions};
    measure::check(pliant_state_create(model.get(), &options, &state));
    measure::check(pliant_state_hold(state, held.data(), held.size()));
    measure::check(pliant_state_run(state, given.data(), given.size(), outputs.data(), outputs.size(), nullptr));
    return copiesOf(outputs);
  }

  measure::Artifact artifact;
  measure::Model model;
  std::vector<std::string> stateInputs;
};

} // namespace

quantize::SampleRunner makeSampleRunner() {
  return {findSamples,
          [](const fs::path &path) -> std::unique_ptr<quantize::Probe> { return std::make_unique<LoadedProbe>(path); }};
}

void printLayers(const llvm::json::Value &quantization) {
  if (!quantization.getAsObject())
    return;
  std::vector<llvm::json::Value> layers = items(member(quantization, "layers")).vec();
  llvm::stable_sort(layers, [](const auto &a, const auto &b) { return number(a, "share") > number(b, "share"); });
  std::printf("%s\n   share  weights' error  precision  nodes\n", plainText(member(quantization, "summary")).c_str());
  for (const llvm::json::Value &layer : layers) {
    if (member(layer, "share").getAsNumber())
      std::printf("%7.1f%%", 100 * number(layer, "share"));
    else
      std::printf("%8s", "-");
    std::printf("  %13.2f%%  %-9s  %s\n", 100 * number(layer, "weight_error"),
                plainText(member(layer, "precision")).c_str(), plainText(member(layer, "nodes")).c_str());
  }
}

} // namespace pliant::tool
