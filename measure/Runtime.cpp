#include "measure/Runtime.h"

#include <utility>

namespace pliant::measure {

void check(pliant_status status) {
  if (status != PLIANT_OK)
    throw RuntimeError(status, pliant_error_message());
}

Artifact openArtifact(const std::filesystem::path &path) {
  pliant_artifact *artifact = nullptr;
  check(pliant_artifact_open(path.c_str(), &artifact));
  return Artifact(artifact);
}

Model createModel(const pliant_artifact &artifact, const pliant_model_options &options) {
  pliant_model *model = nullptr;
  check(pliant_model_create(&artifact, &options, &model));
  return Model(model);
}

pliant_input inputFor(const std::string &name, const NpyArray &array) {
  return {name.c_str(), static_cast<pliant_type>(array.type), array.shape.size(), array.shape.data(),
          array.data.data()};
}

Request::Request(pliant_model &model, const Feed &feed) : model(model), outputs(pliant_model_output_count(&model)) {
  for (const auto &[name, array] : feed)
    inputs.push_back(inputFor(name, array));
}

std::span<pliant_tensor *const> Request::run(const pliant_run_options *options) {
  dropOutputs();
  check(pliant_model_run(&model, inputs.data(), inputs.size(), outputs.data(), outputs.size(), options));
  return outputs;
}

void Request::dropOutputs() {
  for (pliant_tensor *&output : outputs)
    pliant_tensor_destroy(std::exchange(output, nullptr));
}

} // namespace pliant::measure
