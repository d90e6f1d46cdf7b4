#include "compiler/config/Target.h"

#include "compiler/support/Error.h"
#include "runtime/format/CpuFeatures.h"

#include <algorithm>
#include <unistd.h>

namespace pliant {
namespace {

constexpr std::string_view kEveryX86 = "cpu:x86-64-all";

/// Best first.
std::vector<Target> levels() {
  std::string triple = "x86_64-unknown-linux-gnu";
  std::vector<std::string> v3{"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "popcnt"}, v4 = v3;
  v4.insert(v4.end(), {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"});
  return {{"cpu:x86-64-v4", triple, v4, 64, 32, 32 << 10, 1 << 20},
          {"cpu:x86-64-v3", triple, v3, 32, 16, 32 << 10, 512 << 10},
          {"cpu:aarch64", "aarch64-unknown-linux-gnu", {"neon"}, 16, 32, 32 << 10, 512 << 10}};
}

Target hostTarget() {
  for (Target target : levels()) {
    if (!std::ranges::all_of(target.features, format::hostHasFeature))
      continue;
    // Some hypervisors hide the sizes.
    if (long bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE); bytes > 0)
      target.l1Bytes = bytes;
    if (long bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0)
      target.l2Bytes = bytes;
    return target;
  }
  throw CompileError("this CPU lacks AVX2 or FMA, which Pliant's kernels need; name another machine's with --target");
}

} // namespace

Target findTarget(std::string_view name) {
  if (name == "cpu")
    return hostTarget();
  std::string known = "cpu, " + std::string(kEveryX86);
  for (const Target &target : levels()) {
    if (target.name == name)
      return target;
    known += ", " + target.name;
  }
  throw CompileError("unknown target '" + std::string(name) + "'; the targets are " + known);
}

std::vector<Target> findTargets(std::span<const std::string> names) {
  if (names.empty())
    return {hostTarget()};
  std::vector<Target> asked, targets;
  for (const std::string &name : names)
    if (name != kEveryX86)
      asked.push_back(findTarget(name));
  const bool everyX86 = std::ranges::find(names, kEveryX86) != names.end();
  for (const Target &level : levels())
    if (const auto found = std::ranges::find(asked, level.name, &Target::name); found != asked.end())
      targets.push_back(*found);
    else if (everyX86 && level.triple.starts_with("x86_64"))
      targets.push_back(level);
  return targets;
}

} // namespace pliant
