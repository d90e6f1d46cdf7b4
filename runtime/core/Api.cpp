// The C API: checks arguments, and turns exceptions into statuses.
#include "pliant/pliant.h"
#include "runtime/core/Error.h"
#include "runtime/core/State.h"
#include "runtime/format/AtomicFile.h"
#include "runtime/format/ElementTypes.h"

#include <algorithm>
#include <cstring>
#include <system_error>

using namespace pliant;
using namespace pliant::runtime;

struct pliant_artifact {
  std::shared_ptr<const Artifact> shared; ///< With the models made from it.
};

namespace {

thread_local std::string latestMessage;

pliant_status report(pliant_status status, const char *message) noexcept {
  try {
    latestMessage = message;
  } catch (const std::bad_alloc &) {
    latestMessage = "out of memory"; // Short enough to need no allocation.
  }
  return status;
}

template <typename Body>
pliant_status guarded(Body body) noexcept {
  try {
    body();
    return PLIANT_OK;
  } catch (const Error &error) {
    return report(error.status, error.what());
  } catch (const format::ArtifactError &error) {
    return report(PLIANT_ERROR_ARTIFACT, error.what());
  } catch (const std::system_error &error) {
    return report(PLIANT_ERROR_ARTIFACT, error.what());
  } catch (const std::bad_alloc &) {
    return report(PLIANT_ERROR_LIMIT, "out of memory");
  } catch (const std::exception &error) {
    return report(PLIANT_ERROR_INTERNAL, error.what());
  }
}

void require(bool condition, const char *message) {
  if (!condition)
    throw Error(PLIANT_ERROR_USAGE, message);
}

/// Gives an older caller the default for each field it does not know, and refuses a newer one that set an unknown
/// field.
template <typename Options>
Options readOptions(const Options *given) {
  Options options = {};
  if (!given)
    return options;
  require(given->struct_size >= sizeof given->struct_size, "the options' struct_size is not set");
  const std::span bytes(reinterpret_cast<const char *>(given), given->struct_size);
  const size_t known = std::min(bytes.size(), sizeof options);
  std::memcpy(&options, given, known);
  require(std::ranges::all_of(bytes.subspan(known), [](char byte) { return byte == 0; }),
          "an option is set that Pliant " PLIANT_VERSION " does not have");
  return options;
}

/// Clears `outputs`.
pliant_run_options checkRun(const Model *model, const pliant_input *inputs, size_t inputCount, pliant_tensor **outputs,
                            size_t outputCount, const pliant_run_options *options) {
  require(outputs || outputCount == 0, "a run was given NULL");
  std::fill_n(outputs, outputCount, nullptr);
  require(model && (inputs || inputCount == 0), "a run was given NULL");
  require(outputCount == model->ports().outputs.size(), "output_count is not the model's number of outputs");
  const pliant_run_options settings = readOptions(options);
  require(settings.timeout >= 0, "the timeout is negative or not a number");
  const auto isKnown = [](const pliant_memory &memory) {
    const auto number = std::bit_cast<unsigned>(memory);
    return number == PLIANT_MEMORY_HOST || number == PLIANT_MEMORY_CUDA;
  };
  require(isKnown(settings.output_memory) &&
              std::ranges::all_of(std::span(settings.input_memory, settings.input_memory ? inputCount : 0), isKnown),
          "a pliant_memory is neither PLIANT_MEMORY_HOST nor PLIANT_MEMORY_CUDA");
  return settings;
}

pliant_model *makeModel(std::shared_ptr<const Artifact> artifact, const pliant_model_options *options) {
  const auto model = std::make_shared<pliant_model>(std::move(artifact), readOptions(options));
  model->self = model;
  return model.get();
}

struct Release {
  void operator()(pliant_state *state) const { state->isBusy = false; }
};
using Claim = std::unique_ptr<pliant_state, Release>;

/// No other thread gets the state until the result is destroyed.
Claim holdAlone(pliant_state *state) {
  require(state, "the state is NULL");
  require(!state->isBusy.exchange(true), "another thread is using this state");
  return Claim(state);
}

template <typename Item>
const Item *itemOrNull(const std::vector<Item> &items, size_t index) {
  return index < items.size() ? &items[index] : nullptr;
}

} // namespace

const char *pliant_version_string() { return PLIANT_VERSION; }

const char *pliant_error_message() { return latestMessage.c_str(); }

const char *pliant_type_name(pliant_type type) {
  const format::ElementTypeInfo *info = format::findElementType(static_cast<format::ElementType>(type));
  return info ? info->name : "undefined";
}

pliant_status pliant_artifact_open(const char *path, pliant_artifact **artifact) {
  return guarded([&] {
    require(path && artifact, "pliant_artifact_open was given NULL");
    *artifact = nullptr;
    *artifact = new pliant_artifact{std::make_shared<Artifact>(path)};
  });
}

pliant_status pliant_artifact_map(const char *path, pliant_artifact **artifact) {
  return guarded([&] {
    require(path && artifact, "pliant_artifact_map was given NULL");
    *artifact = nullptr;
    *artifact = new pliant_artifact{std::make_shared<Artifact>(path, Artifact::Holding::Mapping)};
  });
}

void pliant_artifact_destroy(pliant_artifact *artifact) { delete artifact; }

pliant_status pliant_artifact_save(const pliant_artifact *artifact, const char *path) {
  return guarded([&] {
    require(artifact && path, "pliant_artifact_save was given NULL");
    format::AtomicFile file(path);
    file.write(artifact->shared->bytes());
    file.commit();
  });
}

const char *pliant_artifact_description(const pliant_artifact *artifact) {
  return artifact->shared->model().description()->c_str();
}

const void *pliant_artifact_data(const pliant_artifact *artifact, size_t *size) {
  *size = artifact->shared->bytes().size();
  return artifact->shared->bytes().data();
}

pliant_status pliant_model_create(const pliant_artifact *artifact, const pliant_model_options *options,
                                  pliant_model **model) {
  return guarded([&] {
    require(artifact && model, "pliant_model_create was given NULL");
    *model = nullptr;
    *model = makeModel(artifact->shared, options);
  });
}

pliant_status pliant_model_load(const char *path, const pliant_model_options *options, pliant_model **model) {
  return guarded([&] {
    require(path && model, "pliant_model_load was given NULL");
    *model = nullptr;
    *model = makeModel(std::make_shared<Artifact>(path), options);
  });
}

void pliant_model_destroy(pliant_model *model) {
  if (model)
    std::exchange(model->self, nullptr).reset();
}

void pliant_model_release_memory(pliant_model *model) { model->releaseMemory(); }

int64_t pliant_model_threads(const pliant_model *model) { return model->threads(); }
const char *pliant_model_target(const pliant_model *model) { return model->target(); }
size_t pliant_model_kernel_count(const pliant_model *model) { return model->launchCount(); }
size_t pliant_model_input_count(const pliant_model *model) { return model->ports().inputs.size(); }
size_t pliant_model_output_count(const pliant_model *model) { return model->ports().outputs.size(); }

const pliant_port *pliant_model_input(const pliant_model *model, size_t index) {
  return itemOrNull(model->ports().inputs, index);
}

const pliant_port *pliant_model_output(const pliant_model *model, size_t index) {
  return itemOrNull(model->ports().outputs, index);
}

const pliant_axis *pliant_port_axis(const pliant_port *port, size_t index) { return itemOrNull(port->shape, index); }
const char *pliant_port_name(const pliant_port *port) { return port->name; }
pliant_type pliant_port_type(const pliant_port *port) { return port->type; }
size_t pliant_port_rank(const pliant_port *port) { return port->shape.size(); }

pliant_type pliant_tensor_type(const pliant_tensor *tensor) { return tensor->type; }
size_t pliant_tensor_rank(const pliant_tensor *tensor) { return tensor->shape.size(); }
const int64_t *pliant_tensor_shape(const pliant_tensor *tensor) { return tensor->shape.data(); }
size_t pliant_tensor_bytes(const pliant_tensor *tensor) { return tensor->data.size(); }
pliant_memory pliant_tensor_memory(const pliant_tensor *tensor) {
  return tensor->onDevice.data() ? PLIANT_MEMORY_CUDA : PLIANT_MEMORY_HOST;
}
void *pliant_tensor_data(pliant_tensor *tensor) { return tensor->data.data(); }
void pliant_tensor_destroy(pliant_tensor *tensor) { destroyTensor(tensor); }

pliant_status pliant_model_run(pliant_model *model, const pliant_input *inputs, size_t input_count,
                               pliant_tensor **outputs, size_t output_count, const pliant_run_options *options) {
  return guarded([&] {
    const pliant_run_options settings = checkRun(model, inputs, input_count, outputs, output_count, options);
    require(settings.last_positions == 0, "last_positions is only for pliant_state_run");
    model->run({inputs, input_count}, {outputs, output_count}, settings);
  });
}

pliant_status pliant_state_create(pliant_model *model, const pliant_state_options *options, pliant_state **state) {
  return guarded([&] {
    constexpr int64_t kUsualLength = 4096;
    require(model && state, "pliant_state_create was given NULL");
    *state = nullptr;
    const int64_t length = readOptions(options).max_length;
    *state = new pliant_state(model->self, length == 0 ? kUsualLength : length);
  });
}

pliant_status pliant_state_fork(pliant_state *state, pliant_state **copy) {
  return guarded([&] {
    require(copy, "pliant_state_fork was given NULL");
    *copy = nullptr;
    const auto hold = holdAlone(state);
    *copy = new pliant_state(static_cast<const State &>(*state));
  });
}

void pliant_state_destroy(pliant_state *state) { delete state; }
int64_t pliant_state_length(const pliant_state *state) { return state->length(); }
int64_t pliant_state_max_length(const pliant_state *state) { return state->maxLength; }
uint64_t pliant_state_bytes(const pliant_state *state) { return state->bytes(); }
pliant_status pliant_state_reset(pliant_state *state) { return pliant_state_truncate(state, 0); }

pliant_status pliant_state_truncate(pliant_state *state, int64_t length) {
  return guarded([&] { holdAlone(state)->truncate(length); });
}

pliant_status pliant_state_hold(pliant_state *state, const pliant_input *inputs, size_t input_count) {
  return guarded([&] {
    require(inputs || input_count == 0, "pliant_state_hold was given NULL");
    holdAlone(state)->hold({inputs, input_count});
  });
}

pliant_status pliant_state_run(pliant_state *state, const pliant_input *inputs, size_t input_count,
                               pliant_tensor **outputs, size_t output_count, const pliant_run_options *options) {
  return guarded([&] {
    const pliant_run_options settings =
        checkRun(state ? state->model.get() : nullptr, inputs, input_count, outputs, output_count, options);
    const Claim claim = holdAlone(state);
    const State::Part part{*state, {inputs, input_count}, {outputs, output_count}, settings.last_positions};
    State::step(*state->model, {&part, 1}, settings);
  });
}

pliant_status pliant_model_step(pliant_model *model, const pliant_step_part *parts, size_t part_count,
                                const pliant_run_options *options) {
  return guarded([&] {
    require(parts || part_count == 0, "a step was given NULL");
    const std::span given(parts, part_count);
    for (const pliant_step_part &part : given)
      std::fill_n(part.outputs, part.outputs ? part.output_count : 0, nullptr);
    require(model, "a step was given NULL");
    pliant_run_options settings = {};
    std::vector<Claim> claims;
    std::vector<State::Part> own;
    for (const pliant_step_part &part : given) {
      // There is no one list of inputs for it to describe.
      require(!readOptions(options).input_memory, "a state takes and gives arrays on the host only");
      settings = checkRun(model, part.inputs, part.input_count, part.outputs, part.output_count, options);
      require(settings.last_positions == 0, "in a step, each part has its own last_positions");
      require(std::ranges::find(claims, part.state, &Claim::get) == claims.end(), "a step has one state twice");
      claims.push_back(holdAlone(part.state));
      require(part.state->model.get() == model, "a step has a state of another model");
      own.push_back(
          {*part.state, {part.inputs, part.input_count}, {part.outputs, part.output_count}, part.last_positions});
    }
    State::step(*model, own, settings);
  });
}

uint64_t pliant_model_state_bytes(const pliant_model *model) { return model->stateMemory.bytes(); }
