#pragma once

#include "pliant/engine.h"
#include "runtime/core/Artifact.h"
#include "runtime/device/Device.h"

namespace pliant::runtime {

class Model;

/// A cluster in the hands of its plug-in.
class Engine {
public:
  /// Throws an artifact error if the plug-in or its library is missing, or refuses a cluster that has no stand-in.
  Engine(const Artifact &artifact, const format::Engine &stored, const pliant_model_options &options);
  Engine(const Engine &) = delete;
  Engine &operator=(const Engine &) = delete;
  ~Engine();

  /// Null, or what went wrong.
  const char *run(const pliant_engine_call &call) const { return functions->run(state, &call); }
  /// Pliant's own kernels for the cluster, if the engine has refused it. Then that runs, and not the engine.
  Model *standIn() const { return ownKernels.get(); }
  /// Frees what the engine keeps for a stream.
  void release(void *stream) const;
  /// "the engine tensorrt, in tensorrt_cluster"
  std::string describe() const;

  format::Device device() const { return stored.device(); }
  std::span<const pliant_engine_port> inputs() const { return std::span(ports).first(cluster.input_count); }
  std::span<const pliant_engine_port> outputs() const { return std::span(ports).last(cluster.output_count); }

private:
  const format::Engine &stored;
  std::vector<std::vector<pliant_engine_bounds>> bounds;
  std::vector<pliant_engine_port> ports;
  std::vector<const pliant_engine_port *> portAddresses;
  std::vector<const char *> settings;
  std::string deviceName = "cpu";
  pliant_engine_cluster cluster;
  const pliant_engine_functions *functions;
  void *state = nullptr;
  int isRefused = 0;
  std::unique_ptr<Model> ownKernels;
  Device *owner = nullptr; ///< Null on the CPU.
};

} // namespace pliant::runtime
