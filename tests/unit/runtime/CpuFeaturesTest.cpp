#include "runtime/format/CpuFeatures.h"

#include <gmock/gmock.h>

#include <sys/syscall.h>
#include <unistd.h>

namespace pliant::format {
namespace {

TEST(CpuFeatures, EveryFeatureOfALevelHasAProbeForItsArchitecture) {
  for (const CpuLevel &level : cpuLevels())
    for (const std::string &name : level.features) {
      const CpuFeature *feature = findCpuFeature(name);
      ASSERT_NE(feature, nullptr) << name;
      EXPECT_EQ(feature->triple, level.triple) << name;
    }
}

TEST(CpuFeatures, ACapAllowsItsOwnSetAndOtherArchitectures) {
  const CpuLevel &v4 = *findCpuLevel("cpu:x86-64-v4"), &arm = *findCpuLevel("cpu:aarch64");
  EXPECT_TRUE(v4.allows("avx2"));
  EXPECT_FALSE(v4.allows("avx512vnni"));
  EXPECT_FALSE(v4.allows("avxvnni"));
  EXPECT_TRUE(v4.allows("dotprod"));
  EXPECT_FALSE(arm.allows("dotprod"));
  EXPECT_TRUE(arm.allows("avx512f"));
}

#ifdef __x86_64__
TEST(CpuFeatures, ProbesAgreeWithTheCompilersOwn) {
#define EXPECT_AGREES(name) EXPECT_EQ(hostHasFeature(name), __builtin_cpu_supports(name))
  EXPECT_AGREES("popcnt");
  EXPECT_AGREES("avx");
  EXPECT_AGREES("fma");
  EXPECT_AGREES("f16c");
  EXPECT_AGREES("movbe");
  EXPECT_AGREES("avx2");
  EXPECT_AGREES("bmi");
  EXPECT_AGREES("bmi2");
  EXPECT_AGREES("lzcnt");
  EXPECT_AGREES("avxvnni");
  EXPECT_AGREES("avx512f");
  EXPECT_AGREES("avx512bw");
  EXPECT_AGREES("avx512cd");
  EXPECT_AGREES("avx512dq");
  EXPECT_AGREES("avx512vl");
  EXPECT_AGREES("avx512vnni");
  EXPECT_AGREES("avx512bf16");
  EXPECT_FALSE(hostHasFeature("neon"));
}

TEST(CpuFeatures, TilesArePermittedExactlyIfLinuxSaysSoAfterwards) {
  constexpr int kGetPermissions = 0x1022;
  const pliant_cpu_probe probe = findCpuFeature("amx-tile")->probe;
  const bool isPermitted = pliant_cpu_permits(probe);
  uint64_t permissions = 0;
  syscall(SYS_arch_prctl, kGetPermissions, &permissions);
  EXPECT_EQ(isPermitted, (permissions >> probe.permission & 1) != 0);
  EXPECT_TRUE(hostPermitsFeature("popcnt"));
}
#endif

} // namespace
} // namespace pliant::format
