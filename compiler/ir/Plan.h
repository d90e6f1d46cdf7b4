// The `plan` dialect, whose operations are described in Plan.td, and how to tell where things are.
#pragma once

#include "compiler/config/Target.h"
#include "compiler/ir/Attributes.h"
#include "compiler/ir/Graph.h"

namespace pliant {
enum class MemorySpace : uint8_t { Host, HostPinned, Device, Unified };
} // namespace pliant

#include "compiler/ir/PlanDialect.h.inc"
#define GET_ATTRDEF_CLASSES
#include "compiler/ir/PlanAttrs.h.inc"
#define GET_OP_CLASSES
#include "compiler/ir/PlanOps.h.inc"

namespace pliant {

StringRef nameOf(MemorySpace space);
inline MemorySpace memorySpaceOf(Device device) {
  return device == Device::Cpu ? MemorySpace::Host : MemorySpace::Device;
}

/// These two answer until ops are placed.
std::optional<Device> pinOf(Operation *op);
/// Its pin, or else the accelerator among the targets, or else the CPU.
Device wantedDevice(Operation *op);

Device deviceOf(Operation *op);
/// Whose memory holds it.
Device deviceOf(Value tensor);
/// These set the memory space too.
void setDevice(Operation *op, Device device);
void setDevices(Operation *branchOrLoop, ArrayRef<Device> devices);

} // namespace pliant
