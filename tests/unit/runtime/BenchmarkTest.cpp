#include "measure/Benchmark.h"
#include "measure/SampleInputs.h"
#include "tests/unit/runtime/TestModel.h"

namespace pliant::test {
namespace {

using namespace measure;
using namespace testing;

Model sampleModel() {
  TestModel built;
  built.dimension("free");
  built.dimension("ranged", 4, 9);
  built.dimension("typical", 1, 9, 6);
  built.input("x", ElementType::Float32, {"free", "ranged", "typical", 2});
  built.input("ids", ElementType::Int64, {"free"});
  return built.load();
}

TEST(SampleInputs, TakeSizesFromArraysThenRequestsThenPromises) {
  const Model model = sampleModel();
  EXPECT_THAT(completeFeed(*model, {}, {})["x"].shape, ElementsAre(1, 4, 6, 2));
  EXPECT_THAT(completeFeed(*model, {{"ids", integers({0, 0, 0})}}, {{"typical", 2}})["x"].shape,
              ElementsAre(3, 4, 2, 2));
  EXPECT_EQ(completeFeed(*model, {}, {{"free", 2}})["ids"].data, integers({1, 1}).data);
}

TEST(SampleInputs, RefuseSizesThatCannotBeMeant) {
  const Model model = sampleModel();
  EXPECT_THAT([&] { completeFeed(*model, {}, {{"fre", 2}}); },
              failsWith(PLIANT_ERROR_INPUT, "no dynamic dimension 'fre'; it has 'free', 'ranged', 'typical'"));
  EXPECT_THAT([&] { completeFeed(*model, {{"ids", integers({0})}}, {{"free", 2}}); },
              failsWith(PLIANT_ERROR_INPUT, "is given as 2, but is 1 in input 'ids'"));
  EXPECT_THAT([&] { completeFeed(*model, {}, {{"free", INT64_MAX}}); }, failsWith(PLIANT_ERROR_LIMIT, "overflows"));
}

TEST(Benchmark, CountsEveryCallersRuns) {
  TestModel built;
  buildSixTimes(built);
  const Model model = built.load();
  const BenchmarkResult result =
      benchmark(*model, completeFeed(*model, {}, {{"n", 1000}}), {.concurrency = 3, .runs = 5, .profile = true});
  EXPECT_EQ(result.runs, 15);
  EXPECT_LE(result.least, result.median);
  EXPECT_LE(result.median, result.p99);
  EXPECT_THAT(result.kernels, SizeIs(2));
}

} // namespace
} // namespace pliant::test
