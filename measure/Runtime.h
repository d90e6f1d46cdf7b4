// The runtime's C API with C++ ownership and exceptions, for the tools.
#pragma once

#include "compiler/support/Npy.h"
#include "pliant/pliant.h"

#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace pliant::measure {

struct RuntimeError : std::runtime_error {
  RuntimeError(pliant_status status, const std::string &message) : std::runtime_error(message), status(status) {}
  pliant_status status;
};

/// Throws a RuntimeError unless the status is PLIANT_OK.
void check(pliant_status status);

struct Destroy {
  void operator()(pliant_artifact *artifact) const { pliant_artifact_destroy(artifact); }
  void operator()(pliant_model *model) const { pliant_model_destroy(model); }
};
using Artifact = std::unique_ptr<pliant_artifact, Destroy>;
using Model = std::unique_ptr<pliant_model, Destroy>;

Artifact openArtifact(const std::filesystem::path &path);
Model createModel(const pliant_artifact &artifact, const pliant_model_options &options);

/// A model's inputs, by name.
using Feed = std::map<std::string, NpyArray>;
/// The sizes of dimensions, by name.
using Sizes = std::map<std::string, int64_t>;

/// It points into both.
pliant_input inputFor(const std::string &name, const NpyArray &array);

/// A model and its inputs, which both must outlive this, ready to be run again and again by one thread.
class Request {
public:
  Request(pliant_model &model, const Feed &feed);
  Request(const Request &) = delete;
  Request &operator=(const Request &) = delete;
  ~Request() { dropOutputs(); }

  /// The outputs last until the next run.
  std::span<pliant_tensor *const> run(const pliant_run_options *options = nullptr);

private:
  void dropOutputs();

  pliant_model &model;
  std::vector<pliant_input> inputs;
  std::vector<pliant_tensor *> outputs;
};

} // namespace pliant::measure
