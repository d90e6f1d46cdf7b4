#include "runtime/device/Tables.h"

#include "runtime/format/ElementTypes.h"

namespace pliant::runtime {
namespace {

[[noreturn]] void failTooNew(const Artifact &artifact) {
  throw format::ArtifactError(artifact.name() +
                              " needs a newer Pliant: it uses a device or a library that this one lacks");
}

bool isWellFormed(const format::DeviceKernel &kernel, std::span<const format::DeviceModule *const> modules) {
  if (kernel.routine() != format::Routine::Generated)
    return kernel.device() == format::Device::Cuda && kernel.buffers() == 3 &&
           kernel.sizes() - (kernel.routine() == format::Routine::Matmul ? 4 : 16) <= 1;
  return kernel.device() != format::Device::Cpu && kernel.code() < modules.size() &&
         modules[kernel.code()]->device() == kernel.device() && (!kernel.divisible() || kernel.sizes() >= 2);
}

} // namespace

format::Device checkDevice(const Artifact &artifact, format::Device device) {
  if (device > format::Device::MAX)
    failTooNew(artifact);
  return device;
}

void checkDeviceTables(const Artifact &artifact) {
  const auto modules = format::itemsOf(artifact.model().device_modules());
  for (const format::DeviceKernel *kernel : format::itemsOf(artifact.model().device_kernels())) {
    checkDevice(artifact, kernel->device());
    if (kernel->routine() > format::Routine::MAX)
      failTooNew(artifact);
    if (!isWellFormed(*kernel, modules))
      artifact.failDamaged("the kernel '" + kernel->name()->str() + "' does not fit its device");
  }
  for (const format::Engine *engine : format::itemsOf(artifact.model().engines())) {
    checkDevice(artifact, engine->device());
    if (engine->backend()->str().find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos)
      artifact.failDamaged("an engine has an impossible name");
    for (const auto *ports : {engine->inputs(), engine->outputs()})
      for (const format::EnginePort *port : *ports)
        if (!format::findElementType(port->type()))
          artifact.failDamaged("an engine's '" + port->name()->str() + "' has no element type");
  }
}

} // namespace pliant::runtime
