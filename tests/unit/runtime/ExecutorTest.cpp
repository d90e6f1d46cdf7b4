// The meaning of each instruction of the host program, and the limits on a run.
#include "tests/unit/runtime/TestModel.h"

namespace pliant::test {
namespace {

using namespace format;
using namespace testing;

int64_t evaluate(Operator op, int64_t a, int64_t b) {
  TestModel built;
  built.reveal({built.compute(op, built.constant(a), built.constant(b))});
  return run<int64_t>(built.load(), {})[0];
}

TEST(Executor, RunsOneModelAtManySizes) {
  TestModel built;
  buildSixTimes(built);
  const measure::Model model = built.load({.threads = 3});
  for (const size_t size : {5, 0, 1, 2, 700'001, 64}) {
    std::vector<float> x(size), expected(size);
    for (size_t i = 0; i < size; ++i)
      expected[i] = 6 * (x[i] = static_cast<float>(i));
    EXPECT_TRUE(run(model, {{"x", floats(x)}}) == expected) << size;
  }
}

TEST(Executor, DividesAsPythonDoes) {
  EXPECT_EQ(evaluate(Operator::FloorDiv, 7, 2), 3);
  EXPECT_EQ(evaluate(Operator::FloorDiv, -7, 2), -4);
  EXPECT_EQ(evaluate(Operator::FloorDiv, 7, -2), -4);
  EXPECT_EQ(evaluate(Operator::FloorDiv, -8, 2), -4);
  EXPECT_EQ(evaluate(Operator::FloorDiv, 7, -1), -7);
  EXPECT_EQ(evaluate(Operator::FloorDiv, 7, 0), 0);
  EXPECT_EQ(evaluate(Operator::Mod, -7, 3), 2);
  EXPECT_EQ(evaluate(Operator::Mod, 7, -3), -2);
  EXPECT_EQ(evaluate(Operator::Mod, -6, 3), 0);
  EXPECT_EQ(evaluate(Operator::Mod, 7, 0), 0);
  EXPECT_EQ(evaluate(Operator::Mod, INT64_MIN, -1), 0);
}

TEST(Executor, ComputesTheOtherOperators) {
  EXPECT_EQ(evaluate(Operator::Add, 3, -5), -2);
  EXPECT_EQ(evaluate(Operator::Min, 3, -5), -5);
  EXPECT_EQ(evaluate(Operator::Max, 3, -5), 3);
  EXPECT_EQ(evaluate(Operator::Broadcast, 1, 0), 0);
  EXPECT_EQ(evaluate(Operator::Broadcast, 0, 1), 0);
  EXPECT_EQ(evaluate(Operator::Broadcast, 8, 1), 8);
}

TEST(Executor, StopsAtAnOverflow) {
  const auto overflows = failsWith(PLIANT_ERROR_LIMIT, "overflows");
  EXPECT_THAT([] { evaluate(Operator::Add, INT64_MAX, 1); }, overflows);
  EXPECT_THAT([] { evaluate(Operator::Mul, int64_t{1} << 32, int64_t{1} << 31); }, overflows);
  EXPECT_THAT([] { evaluate(Operator::FloorDiv, INT64_MIN, -1); }, overflows);
}

TEST(Executor, ReadsEachKindOfInteger) {
  TestModel built;
  const uint32_t x = built.input("x", ElementType::Int64, {2});
  built.reveal({built.read(x, 8, ElementType::Bool), built.read(x, 8, ElementType::Int8),
                built.read(x, 8, ElementType::UInt8), built.read(x, 4, ElementType::Int16),
                built.read(x, 4, ElementType::UInt16), built.read(x, 2, ElementType::Int32),
                built.read(x, 2, ElementType::UInt32), built.read(x, 1, ElementType::Int64),
                built.read(x, 0, ElementType::UInt64)});
  EXPECT_THAT(run<int64_t>(built.load(), {{"x", integers({9, -2})}}),
              ElementsAre(1, -2, 254, -2, 65534, -2, 4294967294, -2, 9));
}

TEST(Executor, FillsInTheMessageOfACheck) {
  TestModel built;
  const uint32_t k = built.read(built.input("k", ElementType::Int64, {1}), 0, ElementType::Int64);
  built.add(CheckT{{}, k, {"k is ", ", not at least ", "!"}, {k, built.constant(0)}});
  built.reveal({k});
  const measure::Model model = built.load();
  EXPECT_THAT([&] { run(model, {{"k", integers({-3})}}); }, failsWith(PLIANT_ERROR_INPUT, "k is -3, not at least 0!"));
  EXPECT_THAT(run<int64_t>(model, {{"k", integers({0})}}), ElementsAre(0));
}

TEST(Executor, TakesOneSideOfNestedBranches) {
  TestModel built;
  const uint32_t flags = built.input("flags", ElementType::Int64, {2});
  const uint32_t outerFlag = built.read(flags, 0, ElementType::Int64);
  const uint32_t chosen = built.newBuffer();
  const auto choose = [&](auto &block, float value) {
    built.block = &block;
    built.add(AliasT{{}, built.weight({value}), chosen});
  };
  IfT outer, inner;
  outer.condition = outerFlag;
  inner.condition = built.read(flags, 1, ElementType::Int64);
  choose(inner.then_block, 1);
  choose(inner.else_block, 2);
  choose(outer.else_block, 3);
  built.block = &outer.then_block;
  built.add(std::move(inner));
  built.block = &built.model.program->body;
  built.add(std::move(outer));
  built.add(CopyT{{}, chosen, built.output("y", ElementType::Float32, {}), built.constant(4)});

  const measure::Model model = built.load();
  EXPECT_THAT(run(model, {{"flags", integers({1, -1})}}), ElementsAre(1));
  EXPECT_THAT(run(model, {{"flags", integers({1, 0})}}), ElementsAre(2));
  EXPECT_THAT(run(model, {{"flags", integers({0, 1})}}), ElementsAre(3));
}

TEST(Executor, LaunchesTheFirstVariantThatApplies) {
  TestModel built;
  const uint32_t n = built.dimension("n");
  const uint32_t x = built.input("x", ElementType::Float32, {"n"});
  const uint32_t y = built.output("y", ElementType::Float32, {n});
  VariantT large = built.variant(Entry::Scale, {x, y}, {built.constant(10)}, n);
  large.guard = built.compute(Operator::Add, n, built.constant(-2));
  VariantT otherwise = built.variant(Entry::Scale, {x, y}, {built.constant(5)}, n);
  otherwise.guard = built.constant(-1);
  built.launch({large, otherwise});
  const measure::Model model = built.load();
  EXPECT_THAT(run(model, {{"x", floats({1, 2})}}), ElementsAre(10, 20));
  EXPECT_THAT(run(model, {{"x", floats({1})}}), ElementsAre(5));
}

TEST(Executor, ReportsAFaultFromAnyThreadAndRecovers) {
  TestModel built;
  const uint32_t n = built.dimension("n");
  const uint32_t ids = built.input("ids", ElementType::Int64, {"n"});
  built.launch(
      {built.variant(Entry::Gather, {built.weight({5, 6, 7}), ids, built.output("y", ElementType::Float32, {n})},
                     {built.constant(3)}, n)});
  const measure::Model model = built.load({.threads = 4});
  for (size_t position = 0; position < 100'000; position += 9'999) {
    std::vector<int64_t> indices(100'000);
    indices[position] = 70000;
    EXPECT_THAT(
        [&] { run(model, {{"ids", integers(indices)}}); },
        failsWith(PLIANT_ERROR_INPUT, "index 70000 is out of range for an axis of size 3 in Gather (node 'embed')"));
    EXPECT_THAT(run(model, {{"ids", integers({2, 0, 1, 1})}}), ElementsAre(7, 5, 6, 6));
  }
}

TEST(Executor, RefusesImpossibleSizesAndRecovers) {
  TestModel built;
  const uint32_t sizes = built.input("sizes", ElementType::Int64, {3});
  const auto size = [&](uint32_t i) { return built.read(sizes, i, ElementType::Int64); };
  built.output("y", ElementType::Float32, {size(0), size(1)});
  built.temporary(size(2));
  const measure::Model model = built.load();
  const auto with = [&](const std::vector<int64_t> &values) {
    return [&model, values] { return run(model, {{"sizes", integers(values)}}); };
  };
  constexpr int64_t kHuge = int64_t{1} << 60;
  EXPECT_THAT(with({kHuge, kHuge, 0}), failsWith(PLIANT_ERROR_LIMIT, "overflows"));
  EXPECT_THAT(with({kHuge, 1, 0}), failsWith(PLIANT_ERROR_LIMIT, "out of memory"));
  EXPECT_THAT(with({1, 1, INT64_MAX}), failsWith(PLIANT_ERROR_LIMIT, "out of memory"));
  EXPECT_THAT(with({-2, -2, 0}), failsWith(PLIANT_ERROR_INPUT, "output 'y' an axis of size -2"));
  EXPECT_THAT(with({1, 1, -1}), failsWith(PLIANT_ERROR_INPUT, "negative size"));
  EXPECT_THAT(with({2, 3, 10})(), SizeIs(6));
}

TEST(Executor, CountsArenaScratchAndOutputsAgainstTheLimit) {
  TestModel built;
  buildSixTimes(built);
  const measure::Model model = built.load({.threads = 2, .memory_limit = 400 + 400 + 2 * 4});
  for (int repeat = 0; repeat < 2; ++repeat) {
    EXPECT_THAT(run(model, {{"x", floats(std::vector<float>(100, 1))}}), Each(6));
    EXPECT_THAT([&] { run(model, {{"x", floats(std::vector<float>(101))}}); },
                failsWith(PLIANT_ERROR_LIMIT, "needs at least 816 bytes, but the memory limit is 808"));
  }
}

TEST(Executor, StopsAtItsTimeout) {
  TestModel built;
  buildSixTimes(built);
  const measure::Model model = built.load();
  const measure::Feed feed = {{"x", floats({1})}};
  EXPECT_THAT([&] { run(model, feed, {.timeout = 1e-12}); }, failsWith(PLIANT_ERROR_LIMIT, "timeout of 1e-12 seconds"));
  EXPECT_THAT([&] { run(model, feed, {.timeout = -1}); }, failsWith(PLIANT_ERROR_USAGE, "timeout"));
  EXPECT_THAT(run(model, feed, {.timeout = 1e300}), ElementsAre(6));
}

TEST(Executor, AddsUpTheTimeOfEachLaunch) {
  TestModel built;
  buildSixTimes(built);
  const measure::Model model = built.load();
  ASSERT_EQ(pliant_model_kernel_count(model.get()), 2);
  constexpr uint64_t kEarlier = uint64_t{1} << 60;
  std::vector<uint64_t> nanoseconds = {0, kEarlier};
  run(model, {{"x", floats(std::vector<float>(100'000))}}, {.kernel_nanoseconds = nanoseconds.data()});
  EXPECT_THAT(nanoseconds, ElementsAre(Gt(0), Gt(kEarlier)));
}

} // namespace
} // namespace pliant::test
