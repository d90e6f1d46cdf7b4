// The `plan` dialect, whose operations are described in Plan.td, and the attributes that say where things are.
#pragma once

#include "compiler/config/Target.h"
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

/// On an op or an outlined function: the name of the device that runs it and holds its results. The default is the CPU.
/// A branch or a loop has an array, with one for each result.
inline constexpr llvm::StringLiteral kDeviceAttr = "plan.device";
/// On an argument, a result or an op, as kDeviceAttr is. The default is the host.
inline constexpr llvm::StringLiteral kMemorySpaceAttr = "plan.memory_space";
/// On a transfer: what the source model calls its value.
inline constexpr llvm::StringLiteral kValueNameAttr = "plan.name";

/// On a call or a launch: why its result is stored, as a clause for people.
inline constexpr llvm::StringLiteral kBoundaryAttr = "plan.boundary";

StringRef nameOf(MemorySpace space);
inline MemorySpace memorySpaceOf(Device device) {
  return device == Device::Cpu ? MemorySpace::Host : MemorySpace::Device;
}

Device deviceOf(Operation *op);
/// Whose memory holds it.
Device deviceOf(Value tensor);
/// These set the memory space too.
void setDevice(Operation *op, Device device);
void setDevices(Operation *branchOrLoop, ArrayRef<Device> devices);

} // namespace pliant
