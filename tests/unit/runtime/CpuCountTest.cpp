#include "runtime/core/CpuCount.h"
#include "tests/unit/runtime/Folder.h"

#include <gtest/gtest.h>

#include <map>
#include <sched.h>
#include <thread>

namespace pliant::test {
namespace {

std::optional<int> limitWith(const std::string &groups, const std::map<std::string, std::string> &files) {
  const Folder root;
  root.write("proc/self/cgroup", groups);
  for (const auto &[name, contents] : files)
    root.write("sys/fs/cgroup/" + name, contents);
  return runtime::cgroupCpuLimit(root.path);
}

TEST(CpuCount, ReadsCgroupV2) {
  EXPECT_EQ(limitWith("0::/\n", {{"cpu.max", "400000 100000\n"}}), 4);
  EXPECT_EQ(limitWith("0::/\n", {{"cpu.max", "250000 100000\n"}}), 2);
  EXPECT_EQ(limitWith("0::/\n", {{"cpu.max", "5000 100000\n"}}), 1);
  EXPECT_EQ(limitWith("0::/\n", {{"cpu.max", "max 100000\n"}}), std::nullopt);
}

TEST(CpuCount, TakesTheTightestAncestor) {
  EXPECT_EQ(limitWith("0::/a/b:c/d\n", {{"a/cpu.max", "8 1"}, {"a/b:c/cpu.max", "3 1"}, {"a/b:c/d/cpu.max", "max 1"}}),
            3);
}

TEST(CpuCount, ReadsCgroupV1) {
  const std::string groups = "5:cpuset:/x\n4:cpu,cpuacct:/docker/abc\n0::/\n";
  EXPECT_EQ(limitWith(groups, {{"cpu,cpuacct/cpu.cfs_quota_us", "300"}, {"cpu,cpuacct/cpu.cfs_period_us", "100"}}), 3);
  EXPECT_EQ(limitWith(groups, {{"cpu,cpuacct/cpu.cfs_quota_us", "-1"}, {"cpu,cpuacct/cpu.cfs_period_us", "100"}}),
            std::nullopt);
  EXPECT_EQ(limitWith(groups, {{"cpuset/cpu.cfs_quota_us", "300"}, {"cpuset/cpu.cfs_period_us", "100"}}), std::nullopt);
}

TEST(CpuCount, IgnoresWhatItCannotRead) {
  EXPECT_EQ(limitWith("", {}), std::nullopt);
  EXPECT_EQ(limitWith("nonsense", {}), std::nullopt);
  EXPECT_EQ(limitWith("0::/\n", {{"cpu.max", "100 0"}}), std::nullopt);
}

TEST(CpuCount, RespectsAffinity) {
  std::jthread([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(runtime::availableCpus(), 1);
  }).join();
}

} // namespace
} // namespace pliant::test
