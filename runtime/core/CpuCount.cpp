#include "runtime/core/CpuCount.h"

#include <algorithm>
#include <array>
#include <climits>
#include <cstdint>
#include <fstream>
#include <sched.h>
#include <string>

namespace pliant::runtime {
namespace {

/// INT_MAX where the folder sets no quota, which v1 writes as -1 and v2 as "max".
int quotaIn(const std::filesystem::path &folder, bool v2) {
  int64_t quota = 0;
  int64_t period = 0;
  if (v2) {
    std::ifstream(folder / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  // Rounds down: a thread that the quota only partly pays for would get all the others throttled.
  return quota > 0 && period > 0 ? static_cast<int>(std::clamp<int64_t>(quota / period, 1, INT_MAX)) : INT_MAX;
}

} // namespace

std::optional<int> cgroupCpuLimit(const std::filesystem::path &root) {
  int limit = INT_MAX;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, group;
       std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, group);) {
    const bool v2 = controllers.empty();
    if (!v2 && ("," + controllers + ",").find(",cpu,") == std::string::npos)
      continue;
    // In a container the group's own folder is often mounted as the top one, so every level is tried.
    std::filesystem::path folder = root / "sys/fs/cgroup" / controllers;
    limit = std::min(limit, quotaIn(folder, v2));
    for (const std::filesystem::path &step : std::filesystem::path(group).relative_path())
      limit = std::min(limit, quotaIn(folder /= step, v2));
  }
  return limit == INT_MAX ? std::nullopt : std::optional(limit);
}

int availableCpus() {
  std::array<cpu_set_t, 8> allowed = {}; // Linux supports up to 8192 CPUs, and one set holds 1024.
  sched_getaffinity(0, sizeof allowed, allowed.data());
  return std::clamp(CPU_COUNT_S(sizeof allowed, allowed.data()), 1, cgroupCpuLimit().value_or(INT_MAX));
}

} // namespace pliant::runtime
