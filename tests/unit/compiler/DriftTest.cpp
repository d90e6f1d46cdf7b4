#include "measure/tune/Drift.h"

#include <gtest/gtest.h>

namespace pliant::tune {
namespace {

using Times = std::vector<std::vector<int64_t>>;

constexpr int64_t kUsual = 100'000;

TEST(DriftTest, WhatAllLaunchesShareIsTakenOutAndWhatOneGainsIsKept) {
  Times times(5, std::vector<int64_t>(20, kUsual));
  std::ranges::fill(times[1], kUsual * 5 / 4);
  std::ranges::fill(times[3], kUsual * 4 / 5);
  times[3][7] = times[3][7] * 9 / 10;
  Times expected(5, std::vector<int64_t>(20, kUsual));
  expected[3][7] = kUsual * 9 / 10;
  EXPECT_EQ(withoutDrift(times), expected);
}

TEST(DriftTest, NeighboursThatDoNotGoTogetherCorrectNothing) {
  const Times times{{kUsual, kUsual}, {2 * kUsual, kUsual / 2}, {kUsual / 2, 2 * kUsual}};
  EXPECT_EQ(withoutDrift(times), times);
}

TEST(DriftTest, ALaunchThatDidNotAlwaysRunIsLeftAsItIs) {
  const Times times{{kUsual, 0}, {2 * kUsual, 2 * kUsual}, {kUsual, kUsual}};
  EXPECT_EQ(withoutDrift(times), times);
  EXPECT_TRUE(withoutDrift({}).empty());
}

} // namespace
} // namespace pliant::tune
