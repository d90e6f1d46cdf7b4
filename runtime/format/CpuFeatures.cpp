#include "runtime/format/CpuFeatures.h"

#include <algorithm>
#include <array>
#include <cstdint>

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>
#else
#include <sys/auxv.h>
#endif

namespace pliant::format {
namespace {

constexpr int kBeyondV4 = 5, kBeyondVnni = 6;

#ifdef __x86_64__

enum Register : uint8_t { Eax, Ebx, Ecx, Edx };

/// The bits of XCR0 that the operating system sets when it saves a kind of register.
constexpr uint64_t kYmmState = 0x06;
constexpr uint64_t kZmmState = 0xe6;

struct Feature {
  std::string_view name;
  int level;
  unsigned leaf, subleaf;
  Register reg;
  unsigned mask;
  uint64_t state = 0;
};

constexpr auto kFeatures = std::to_array<Feature>({
    {"sse", 1, 1, 0, Edx, bit_SSE},
    {"sse2", 1, 1, 0, Edx, bit_SSE2},
    {"sse3", 2, 1, 0, Ecx, bit_SSE3},
    {"ssse3", 2, 1, 0, Ecx, bit_SSSE3},
    {"sse4.1", 2, 1, 0, Ecx, bit_SSE4_1},
    {"sse4.2", 2, 1, 0, Ecx, bit_SSE4_2},
    {"popcnt", 2, 1, 0, Ecx, bit_POPCNT},
    {"avx", 3, 1, 0, Ecx, bit_AVX, kYmmState},
    {"fma", 3, 1, 0, Ecx, bit_FMA, kYmmState},
    {"f16c", 3, 1, 0, Ecx, bit_F16C, kYmmState},
    {"movbe", 3, 1, 0, Ecx, bit_MOVBE},
    {"avx2", 3, 7, 0, Ebx, bit_AVX2, kYmmState},
    {"bmi", 3, 7, 0, Ebx, bit_BMI},
    {"bmi2", 3, 7, 0, Ebx, bit_BMI2},
    {"lzcnt", 3, 0x80000001, 0, Ecx, bit_LZCNT},
    {"avx512f", 4, 7, 0, Ebx, bit_AVX512F, kZmmState},
    {"avx512bw", 4, 7, 0, Ebx, bit_AVX512BW, kZmmState},
    {"avx512cd", 4, 7, 0, Ebx, bit_AVX512CD, kZmmState},
    {"avx512dq", 4, 7, 0, Ebx, bit_AVX512DQ, kZmmState},
    {"avx512vl", 4, 7, 0, Ebx, bit_AVX512VL, kZmmState},
    {"avx512vbmi", kBeyondV4, 7, 0, Ecx, bit_AVX512VBMI, kZmmState},
    {"avx512vnni", kBeyondV4, 7, 0, Ecx, bit_AVX512VNNI, kZmmState},
    {"avx512bf16", kBeyondVnni, 7, 1, Eax, bit_AVX512BF16, kZmmState},
    {"amx-bf16", kBeyondVnni, 7, 0, Edx, bit_AMXBF16},
    {"avxvnni", kBeyondV4, 7, 1, Eax, bit_AVXVNNI, kYmmState},
});

const Feature *findFeature(std::string_view name) {
  const auto *found = std::ranges::find(kFeatures, name, &Feature::name);
  return found == kFeatures.end() ? nullptr : found;
}

/// All zero for a leaf that the CPU lacks.
std::array<unsigned, 4> cpuid(unsigned leaf, unsigned subleaf) {
  std::array<unsigned, 4> words = {};
  __get_cpuid_count(leaf, subleaf, &words[Eax], &words[Ebx], &words[Ecx], &words[Edx]);
  return words;
}

[[gnu::target("xsave")]] uint64_t savedState() { return (cpuid(1, 0)[Ecx] & bit_OSXSAVE) != 0 ? _xgetbv(0) : 0; }

#endif

} // namespace

#ifdef __x86_64__

bool hostHasFeature(std::string_view llvmName) {
  const Feature *feature = findFeature(llvmName);
  return feature && (cpuid(feature->leaf, feature->subleaf)[feature->reg] & feature->mask) != 0 &&
         (savedState() & feature->state) == feature->state;
}

int levelOfFeature(std::string_view llvmName) {
  const Feature *feature = findFeature(llvmName);
  return feature ? feature->level : kBeyondV4;
}

#else

bool hostHasFeature(std::string_view llvmName) {
  return llvmName == "neon" || (llvmName == "dotprod" && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0);
}

/// An x86 level is no cap here, so one setting serves a mixed fleet.
int levelOfFeature(std::string_view llvmName) { return hostHasFeature(llvmName) ? 0 : kBeyondV4; }

#endif

std::optional<int> levelOfTarget(std::string_view target) {
  if (target == "cpu" || target == "cpu:x86-64-all" || target == "cpu:x86-64-v4-bf16")
    return kBeyondVnni;
  if (target == "cpu:x86-64-v4-vnni")
    return kBeyondV4;
  if (target == "cpu:x86-64-v4")
    return 4;
  if (target == "cpu:x86-64-v3")
    return 3;
  if (target == "cpu:x86-64-v2")
    return 2;
  if (target == "cpu:aarch64" || target == "cpu:aarch64-dotprod")
    return 0;
  return std::nullopt;
}

} // namespace pliant::format
