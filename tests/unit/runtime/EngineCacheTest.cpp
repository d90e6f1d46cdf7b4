#include "runtime/engines/EngineCache.h"

#include "tests/unit/runtime/Folder.h"

#include <gmock/gmock.h>

#include <array>

namespace pliant::engines {
namespace {

struct EngineCacheTest : testing::Test {
  EngineCacheTest() { setenv("PLIANT_ENGINE_CACHE", (folder / "made").c_str(), 1); }
  ~EngineCacheTest() override { unsetenv("PLIANT_ENGINE_CACHE"); }

  std::string load(const std::string &version = "1") const { return EngineCache(cluster, version).load(); }

  test::Folder folder;
  std::string onnx = "model";
  pliant_engine_bounds bounds{1, 2, 3};
  pliant_engine_port port{"x", PLIANT_TYPE_FLOAT32, 4, 1, 0, 1, &bounds};
  const pliant_engine_port *ports = &port;
  std::array<const char *, 2> settings{"level=3", nullptr};
  pliant_engine_cluster cluster{sizeof cluster, "c",     onnx.data(),     onnx.size(), 1, 0,
                                &ports,         nullptr, settings.data(), "H100",      1};
};

TEST_F(EngineCacheTest, ServesOnlyTheSameClusterOnTheSameDevice) {
  const std::string engine("built\0engine", 12);
  EXPECT_EQ(load(), "");
  EngineCache(cluster, "1").store(engine);
  const auto expectMissWith = [&](auto &field, auto value) {
    const auto before = std::exchange(field, value);
    EXPECT_EQ(load(), "");
    field = before;
  };
  expectMissWith(onnx[0], 'y');
  expectMissWith(bounds.typical, 3);
  expectMissWith(port.host_tensor, 1);
  expectMissWith(settings[0], "level=4");
  expectMissWith(cluster.device, "A100");
  EXPECT_EQ(load("2"), "");
  EXPECT_EQ(load(), engine);
}

TEST_F(EngineCacheTest, DropsTheEntriesUsedLongestAgo) {
  const std::string engine(1000, 'e');
  setenv("PLIANT_CACHE_BYTES", "2500", 1);
  EngineCache(cluster, "1").store(engine);
  EngineCache(cluster, "2").store(engine);
  const std::filesystem::path foreign = folder.write("made/mine.engine", engine);
  EXPECT_EQ(load("1"), engine);
  EngineCache(cluster, "3").store(engine);
  EngineCache(cluster, "4").store(engine + engine + engine);
  unsetenv("PLIANT_CACHE_BYTES");
  EXPECT_THAT((std::array{load("1"), load("2"), load("3"), load("4")}), testing::ElementsAre(engine, "", engine, ""));
  EXPECT_TRUE(exists(foreign));
}

TEST_F(EngineCacheTest, PassesOverWhatIsDamagedOrCannotBeWritten) {
  EngineCache(cluster, "1").store("engine");
  const std::filesystem::path file = *std::filesystem::directory_iterator(folder / "made");
  for (const uintmax_t size : {37, 3}) {
    std::filesystem::resize_file(file, size);
    EXPECT_EQ(load(), "");
  }
  for (const std::filesystem::path &setting : {file / "inside", std::filesystem::path("off")}) {
    setenv("PLIANT_ENGINE_CACHE", setting.c_str(), 1);
    EngineCache(cluster, "1").store("engine");
    EXPECT_EQ(load(), "");
  }
}

} // namespace
} // namespace pliant::engines
