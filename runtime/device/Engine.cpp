#include "runtime/device/Engine.h"

#include "runtime/core/Error.h"
#include "runtime/core/Model.h"
#include "runtime/format/ElementTypes.h"
#include "runtime/format/SharedLibrary.h"

#include <cstdio>
#include <cstring>

namespace pliant::runtime {
namespace {

const pliant_engine_functions *findPlugin(const std::string &backend) try {
  return format::SharedLibrary({"libpliant_engine_" + backend + ".so"}).get<decltype(pliant_engine)>("pliant_engine")();
} catch (const format::LibraryError &error) {
  throw Error(PLIANT_ERROR_ARTIFACT,
              "this model needs Pliant's plug-in for the engine " + backend + ", which does not load: " + error.what());
}

} // namespace

Engine::Engine(const Artifact &artifact, const format::Engine &stored, const pliant_model_options &options)
    : stored(stored) {
  for (const auto *list : {stored.inputs(), stored.outputs()})
    for (const format::EnginePort *port : *list) {
      auto &own = bounds.emplace_back(port->bounds() ? port->bounds()->size() : 0);
      if (!own.empty())
        std::memcpy(own.data(), port->bounds()->Data(), own.size() * sizeof own[0]);
      ports.push_back({port->name()->c_str(), static_cast<pliant_type>(port->type()),
                       format::findElementType(port->type())->size, port->rank(), port->host_tensor(), own.size(),
                       own.data()});
    }
  for (const pliant_engine_port &port : ports)
    portAddresses.push_back(&port);
  for (const flatbuffers::String *setting : format::itemsOf(stored.settings()))
    settings.push_back(setting->c_str());
  settings.push_back(nullptr);

  functions = findPlugin(stored.backend()->str());
  if (device() != format::Device::Cpu) {
    owner = &Device::get(device());
    deviceName = owner->name();
  }
  const std::span onnx = artifact.bytes(*stored.onnx());
  const size_t inputCount = stored.inputs()->size();
  cluster = {sizeof cluster,  stored.name()->c_str(),   onnx.data(),          onnx.size(),
             inputCount,      stored.outputs()->size(), portAddresses.data(), portAddresses.data() + inputCount,
             settings.data(), deviceName.c_str(),       options.threads,      &isRefused};
  const auto current = owner ? owner->enter() : nullptr;
  const char *message = functions->create(&cluster, &state);
  if (!message)
    return;
  if (isRefused == 0 || !stored.stand_in())
    throw Error(PLIANT_ERROR_ARTIFACT, describe() + ": " + message);
  std::fprintf(stderr, "warning: Pliant's own kernels take the place of %s: %s\n", describe().c_str(), message);
  ownKernels = std::make_unique<Model>(std::make_shared<Artifact>(artifact, *stored.stand_in()), options);
}

Engine::~Engine() {
  if (ownKernels || (owner && !owner->isUsable()))
    return;
  const auto current = owner ? owner->enter() : nullptr;
  functions->destroy(state);
}

void Engine::release(void *stream) const {
  if (ownKernels)
    return ownKernels->releaseMemory();
  if (!owner || !owner->isUsable() || functions->struct_size <= offsetof(pliant_engine_functions, release) ||
      !functions->release)
    return;
  const auto current = owner->enter();
  functions->release(state, stream);
}

std::string Engine::describe() const {
  return "the engine " + stored.backend()->str() + ", in " + stored.name()->str();
}

} // namespace pliant::runtime
