#include "runtime/format/CpuFeatures.h"

#include <algorithm>
#include <array>

namespace pliant::format {
namespace {

enum Word : uint8_t { Eax, Ebx, Ecx, Edx };
/// The bits of XCR0 for each kind of register.
constexpr unsigned kYmm = 0x06, kZmm = 0xe6, kTileConfig = 17, kTileData = 18, kTmm = 1 << kTileConfig | 1 << kTileData;
/// Linux's AT_HWCAP and AT_HWCAP2.
constexpr unsigned kHwCap = 16, kHwCap2 = 26;

constexpr auto kFeatures = std::to_array<CpuFeature>({
    {"popcnt", kX86, {.leaf = 1, .bit = 23, .word = Ecx}},
    {"avx", kX86, {.leaf = 1, .bit = 28, .word = Ecx, .saved = kYmm}},
    {"fma", kX86, {.leaf = 1, .bit = 12, .word = Ecx, .saved = kYmm}},
    {"f16c", kX86, {.leaf = 1, .bit = 29, .word = Ecx, .saved = kYmm}},
    {"movbe", kX86, {.leaf = 1, .bit = 22, .word = Ecx}},
    {"avx2", kX86, {.leaf = 7, .bit = 5, .word = Ebx, .saved = kYmm}},
    {"bmi", kX86, {.leaf = 7, .bit = 3, .word = Ebx}},
    {"bmi2", kX86, {.leaf = 7, .bit = 8, .word = Ebx}},
    {"lzcnt", kX86, {.leaf = 0x80000001, .bit = 5, .word = Ecx}},
    {"avxvnni", kX86, {.leaf = 7, .bit = 4, .subleaf = 1, .word = Eax, .saved = kYmm}},
    {"avx512f", kX86, {.leaf = 7, .bit = 16, .word = Ebx, .saved = kZmm}},
    {"avx512bw", kX86, {.leaf = 7, .bit = 30, .word = Ebx, .saved = kZmm}},
    {"avx512cd", kX86, {.leaf = 7, .bit = 28, .word = Ebx, .saved = kZmm}},
    {"avx512dq", kX86, {.leaf = 7, .bit = 17, .word = Ebx, .saved = kZmm}},
    {"avx512vl", kX86, {.leaf = 7, .bit = 31, .word = Ebx, .saved = kZmm}},
    {"avx512vnni", kX86, {.leaf = 7, .bit = 11, .word = Ecx, .saved = kZmm}},
    {"avx512bf16", kX86, {.leaf = 7, .bit = 5, .subleaf = 1, .word = Eax, .saved = kZmm}},
    {"amx-bf16", kX86, {.leaf = 7, .bit = 22, .word = Edx}},
    {"amx-tile", kX86, {.leaf = 7, .bit = 24, .word = Edx, .saved = kTmm, .permission = kTileData}},
    {"amx-int8", kX86, {.leaf = 7, .bit = 25, .word = Edx}},
    {"neon", kArm, {.leaf = kHwCap, .bit = 1}},
    {"dotprod", kArm, {.leaf = kHwCap, .bit = 20}},
    {"i8mm", kArm, {.leaf = kHwCap2, .bit = 13}},
});

#ifdef __x86_64__
constexpr std::string_view kHostTriple = kX86;
#else
constexpr std::string_view kHostTriple = kArm;
#endif

using Names = std::vector<std::string>;

Names operator+(Names some, const Names &more) {
  some.insert(some.end(), more.begin(), more.end());
  return some;
}

std::vector<CpuLevel> listLevels() {
  constexpr int64_t kKiB = 1024;
  const Names v3{"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "popcnt"};
  const Names v4 = v3 + Names{"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"};
  return {
      {"cpu:x86-64-v4-amx", kX86, v4 + Names{"avx512vnni", "avx512bf16", "amx-tile", "amx-int8", "amx-bf16"}, 64, 32,
       2048 * kKiB},
      {"cpu:x86-64-v4-bf16", kX86, v4 + Names{"avx512vnni", "avx512bf16"}, 64, 32, 1024 * kKiB},
      {"cpu:x86-64-v4-vnni", kX86, v4 + Names{"avx512vnni"}, 64, 32, 1024 * kKiB},
      {"cpu:x86-64-v4", kX86, v4, 64, 32, 1024 * kKiB},
      {"cpu:x86-64-v3-vnni", kX86, v3 + Names{"avxvnni"}, 32, 16, 1024 * kKiB},
      {"cpu:x86-64-v3", kX86, v3, 32, 16, 512 * kKiB},
      {"cpu:x86-64-v2", kX86, Names{"popcnt"}},
      {"cpu:aarch64-i8mm", kArm, Names{"neon", "dotprod", "i8mm"}, 16, 32, 1024 * kKiB},
      {"cpu:aarch64-dotprod", kArm, Names{"neon", "dotprod"}, 16, 32, 512 * kKiB},
      {"cpu:aarch64", kArm, Names{"neon"}, 16, 32, 512 * kKiB},
  };
}

} // namespace

const CpuFeature *findCpuFeature(std::string_view name) {
  const auto *found = std::ranges::find(kFeatures, name, &CpuFeature::name);
  return found == kFeatures.end() ? nullptr : found;
}

bool hostHasFeature(std::string_view name) {
  const CpuFeature *feature = findCpuFeature(name);
  return feature && feature->triple == kHostTriple && pliant_cpu_has(feature->probe);
}

bool hostPermitsFeature(std::string_view name) {
  return hostHasFeature(name) && pliant_cpu_permits(findCpuFeature(name)->probe);
}

bool CpuLevel::allows(std::string_view feature) const {
  return findCpuFeature(feature)->triple != triple || std::ranges::find(features, feature) != features.end();
}

std::span<const CpuLevel> cpuLevels() {
  static const std::vector<CpuLevel> levels = listLevels();
  return levels;
}

const CpuLevel *findCpuLevel(std::string_view name) {
  const auto found = std::ranges::find(cpuLevels(), name, &CpuLevel::name);
  return found == cpuLevels().end() ? nullptr : &*found;
}

} // namespace pliant::format
