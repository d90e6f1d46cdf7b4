#include "compiler/config/Target.h"

#include "compiler/support/Error.h"
#include "compiler/support/Spelling.h"
#include "runtime/format/CpuFeatures.h"

#include <algorithm>
#include <unistd.h>

namespace pliant {
namespace {

constexpr std::string_view kEveryX86 = "cpu:x86-64-all", kCudaPrefix = "cuda:sm_";
/// In the order of Device.
const std::vector<std::string> kDevices = {"cpu", "opencl", "cuda"};

/// NVRTC knows which of CUDA's architectures exist. An unknown name counts as a CPU's, for findTarget to refuse.
Device deviceOfTarget(std::string_view name) {
  if (name == "opencl")
    return Device::OpenCl;
  const bool isCuda = name.starts_with(kCudaPrefix) && name.size() >= kCudaPrefix.size() + 2 &&
                      name.find_first_not_of("0123456789", kCudaPrefix.size()) == std::string_view::npos;
  return isCuda ? Device::Cuda : Device::Cpu;
}

/// Best first.
std::vector<Target> levels() {
  std::string triple = "x86_64-unknown-linux-gnu";
  std::vector<std::string> v3{"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "popcnt"}, v4 = v3;
  v4.insert(v4.end(), {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"});
  std::vector<std::string> vnni = v4;
  vnni.emplace_back("avx512vnni");
  std::vector<std::string> bf16 = vnni;
  bf16.emplace_back("avx512bf16");
  return {{"cpu:x86-64-v4-bf16", triple, bf16, 64, 32, 32 << 10, 1 << 20},
          {"cpu:x86-64-v4-vnni", triple, vnni, 64, 32, 32 << 10, 1 << 20},
          {"cpu:x86-64-v4", triple, v4, 64, 32, 32 << 10, 1 << 20},
          {"cpu:x86-64-v3", triple, v3, 32, 16, 32 << 10, 512 << 10},
          {"cpu:aarch64-dotprod", "aarch64-unknown-linux-gnu", {"neon", "dotprod"}, 16, 32, 32 << 10, 512 << 10},
          {"cpu:aarch64", "aarch64-unknown-linux-gnu", {"neon"}, 16, 32, 32 << 10, 512 << 10}};
}

bool isWorthIt(const Target &level, Needs needs) {
  return level.hasHalfDot() ? needs.halves : needs.bytes || !level.hasByteDot();
}

Target hostTarget(Needs needs) {
  // By LLVM's model of them, Intel's cores with AMX need twice as long for vdpbf16ps as for the two FMAs it replaces.
  needs.halves &= !format::hostHasFeature("amx-bf16");
  for (Target target : levels()) {
    if (!isWorthIt(target, needs) || !std::ranges::all_of(target.features, format::hostHasFeature))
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

bool Target::has(std::string_view feature) const { return std::ranges::find(features, feature) != features.end(); }

std::string printValue(Device device) { return kDevices[static_cast<size_t>(device)]; }

Device findDevice(std::string_view name) {
  const auto found = std::ranges::find(kDevices, name);
  if (found == kDevices.end())
    throw CompileError(noSuchName("device", name, kDevices));
  return static_cast<Device>(found - kDevices.begin());
}

Target findTarget(std::string_view name, Needs needs) {
  if (name == "cpu")
    return hostTarget(needs);
  std::string known = "cpu, " + std::string(kEveryX86);
  for (const Target &target : levels()) {
    if (target.name == name)
      return target;
    known += ", " + target.name;
  }
  throw CompileError("unknown target '" + std::string(name) + "'; the targets are " + known +
                     ", opencl, and cuda with an architecture, such as cuda:sm_90");
}

std::vector<Target> findTargets(std::span<const std::string> names, Needs needs) {
  if (names.empty())
    return {hostTarget(needs)};
  std::vector<Target> asked, targets;
  for (const std::string &name : names)
    if (name != kEveryX86 && deviceOfTarget(name) == Device::Cpu)
      asked.push_back(findTarget(name, needs));
  const bool everyX86 = std::ranges::find(names, kEveryX86) != names.end();
  for (const Target &level : levels())
    if (const auto found = std::ranges::find(asked, level.name, &Target::name); found != asked.end())
      targets.push_back(*found);
    else if (everyX86 && level.triple.starts_with("x86_64") && isWorthIt(level, needs))
      targets.push_back(level);
  if (targets.empty())
    targets.push_back(findTarget("cpu:x86-64-v3"));
  return targets;
}

std::vector<AcceleratorTarget> findAccelerators(std::span<const std::string> names) {
  std::vector<AcceleratorTarget> found;
  for (const Device device : {Device::Cuda, Device::OpenCl})
    for (const std::string &name : names) {
      if (deviceOfTarget(name) != device)
        continue;
      if (found.empty() || found.back().device != device)
        found.push_back({name, device});
      else if (found.back().name != name)
        throw CompileError("the targets " + found.back().name + " and " + name +
                           " are for one device; give the older, whose code also runs on newer GPUs");
    }
  return found;
}

bool hasTargetFor(std::span<const std::string> names, Device device) {
  return names.empty() ? device == Device::Cpu : std::ranges::find(names, device, deviceOfTarget) != names.end();
}

} // namespace pliant
