#include "compiler/config/CompilationInfo.h"
#include "compiler/config/Target.h"
#include "compiler/support/Error.h"
#include "runtime/format/CpuFeatures.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>

namespace pliant {
namespace {

constexpr std::string_view kText =
    "#pliant.compilation_info<lowering_config = {register_tile = [6, 4], cache_tile = [144, 768], packing = constant, "
    "prefetch = right}, translation_info = {generator = contraction, vector_width = 16}>";

std::string edited(std::string_view from, std::string_view to) {
  return std::string(kText).replace(kText.find(from), from.size(), to);
}

void expectRefusal(const std::function<void()> &action, std::string_view reason) {
  try {
    action();
    ADD_FAILURE() << "no error about " << reason;
  } catch (const CompileError &error) {
    EXPECT_NE(std::string_view(error.what()).find(reason), std::string_view::npos) << error.what();
  }
}

void expectRefusal(const std::string &text, std::string_view reason) {
  expectRefusal([&] { CompilationInfo::parse(text); }, reason);
}

TEST(CompilationInfoTest, ParsesEveryField) {
  CompilationInfo info = CompilationInfo::parse(kText);
  EXPECT_EQ(info.lowering.registerTile, (std::vector<int64_t>{6, 4}));
  EXPECT_EQ(info.lowering.cacheTile, (std::vector<int64_t>{144, 768}));
  EXPECT_EQ(info.lowering.packing, Packing::Constant);
  EXPECT_EQ(info.lowering.prefetch, Prefetch::Right);
  EXPECT_EQ(info.translation.generator, GeneratorId::Contraction);
  EXPECT_EQ(info.translation.vectorWidth, 16);
  EXPECT_EQ(info.str(), kText);
}

TEST(CompilationInfoTest, ParsingUndoesPrintingForEachGenerator) {
  for (const CompilationInfo &info : std::initializer_list<CompilationInfo>{
           {{.registerTile = {2}, .cacheTile = {1, 4096}, .vectorAxis = 1}, {GeneratorId::Loops, 8}},
           {{.registerTile = {1, 8}, .cacheTile = {1, 64}, .packing = Packing::Scratch}, {GeneratorId::Contraction, 4}},
           {{.registerTile = {4}, .cacheTile = {}}, {GeneratorId::Depthwise, 16}},
           {{}, {GeneratorId::Sequential, 1}}}) {
    EXPECT_EQ(CompilationInfo::parse(info.str()), info) << info.str();
    EXPECT_EQ(LoweringConfig::parse(info.lowering.str()), info.lowering);
    EXPECT_EQ(TranslationInfo::parse(info.translation.str()), info.translation);
  }
}

TEST(CompilationInfoTest, SpacingAndTheOrderOfFieldsAreFree) {
  std::string text = edited("generator = contraction, vector_width = 16", "\n vector_width=16,generator=contraction ");
  EXPECT_EQ(CompilationInfo::parse(text), CompilationInfo::parse(kText));
}

TEST(CompilationInfoTest, MalformedTextIsRefusedWithWhatWasExpected) {
  expectRefusal(edited("constant", "panels"), "one of none, constant, scratch");
  expectRefusal(edited("prefetch", "stride"), "at 'stride");
  expectRefusal(edited("144", "99999999999999999999"), "an integer");
  expectRefusal(std::string(kText) + " x", "nothing more");
  for (size_t length = 0; length < kText.size(); ++length)
    expectRefusal(std::string(kText.substr(0, length)), "malformed");
}

TEST(CompilationInfoTest, IllegalChoicesAreRefusedByName) {
  expectRefusal(edited("= 16", "= 12"), "vector_width is 12");
  expectRefusal(edited("= 16", "= 0"), "vector_width is 0");
  expectRefusal(edited("[6, 4]", "[6]"), "register_tile is [6]");
  expectRefusal(edited("[6, 4]", "[600, 4]"), "register_tile is [600, 4]");
  expectRefusal(edited("144", "0"), "cache_tile is [0, 768]");
  expectRefusal(edited("prefetch = right", "vector_axis = -1"), "vector_axis");
}

TEST(TargetTest, NamedLevelsDescribeTheirVectors) {
  Target v3 = findTarget("cpu:x86-64-v3"), v4 = findTarget("cpu:x86-64-v4");
  EXPECT_EQ(v3.vectorBytes, 32);
  EXPECT_EQ(v3.vectorRegisters, 16);
  EXPECT_EQ(v4.vectorBytes, 64);
  EXPECT_EQ(v4.vectorRegisters, 32);
  EXPECT_EQ(std::ranges::count(v3.features, "avx512f"), 0);
  for (const std::string &feature : v3.features)
    EXPECT_EQ(std::ranges::count(v4.features, feature), 1) << feature;
}

TEST(TargetTest, TheDefaultIsTheBestLevelThatRunsHere) {
  auto runsHere = [](const Target &target) { return std::ranges::all_of(target.features, format::hostHasFeature); };
  Target host = findTarget("cpu");
  EXPECT_TRUE(runsHere(host));
  EXPECT_EQ(host.name == "cpu:x86-64-v4", runsHere(findTarget("cpu:x86-64-v4")));
  EXPECT_GT(host.l2Bytes, host.l1Bytes);
}

TEST(TargetTest, SeveralComeOnceEachAndBestFirst) {
  std::vector<std::string> asked{"cpu:aarch64", "cpu:x86-64-v3", "cpu:x86-64-all"}, names;
  for (const Target &target : findTargets(asked))
    names.push_back(target.name);
  EXPECT_EQ(names, (std::vector<std::string>{"cpu:x86-64-v4", "cpu:x86-64-v3", "cpu:aarch64"}));
}

TEST(TargetTest, AnUnknownNameListsTheKnownOnes) {
  expectRefusal([] { findTarget("cpu:z80"); }, "'cpu:z80'");
  expectRefusal([] { findTarget("cpu:z80"); }, "cpu:x86-64-v3");
}

} // namespace
} // namespace pliant
