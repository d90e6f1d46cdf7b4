// The CPU features and levels that Pliant knows. The compiler, the runtime and exports all read these two tables.
#pragma once

#include "runtime/format/pliant_cpu.h"

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace pliant::format {

inline constexpr std::string_view kX86 = "x86_64-unknown-linux-gnu", kArm = "aarch64-unknown-linux-gnu";

struct CpuFeature {
  std::string_view name; ///< As LLVM spells it.
  std::string_view triple;
  pliant_cpu_probe probe;
};

/// Null for an unknown name.
const CpuFeature *findCpuFeature(std::string_view name);
/// Whether this CPU has the feature and the operating system saves its registers. False for an unknown name.
bool hostHasFeature(std::string_view name);
/// Likewise, and this process may use it. That is asked for if need be, which changes the whole process.
bool hostPermitsFeature(std::string_view name);

/// A named target, such as "cpu:x86-64-v3".
struct CpuLevel {
  std::string_view name, triple;
  std::vector<std::string> features;
  /// Those of a typical core. They are 0 for a level that is only a cap, for which nothing can be compiled.
  int64_t vectorBytes = 0, vectorRegisters = 0, l2Bytes = 0;

  /// Whether `max_cpu` set to this level lets code use a known feature. It caps only its own architecture, so that one
  /// setting serves a mixed fleet.
  bool allows(std::string_view feature) const;
};

/// Best first. A level need not have all the features of the next.
std::span<const CpuLevel> cpuLevels();
/// Null for an unknown name.
const CpuLevel *findCpuLevel(std::string_view name);

} // namespace pliant::format
