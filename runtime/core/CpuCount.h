#pragma once

#include <filesystem>
#include <optional>

namespace pliant::runtime {

/// The whole CPUs, at least 1, that the tightest quota of this process's cgroups (v1 or v2) and their ancestors pays
/// for. `root` is where /proc and /sys are found.
std::optional<int> cgroupCpuLimit(const std::filesystem::path &root = "/");

/// How many threads can be busy at once, given the calling thread's affinity and the quota.
int availableCpus();

} // namespace pliant::runtime
