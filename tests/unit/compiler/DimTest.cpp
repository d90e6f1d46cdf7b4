// The simplifications that the importer and the kernel generators count on.
#include "compiler/shape/Dim.h"

#include "compiler/support/Error.h"

#include <gtest/gtest.h>

namespace pliant {

// NOLINTNEXTLINE(readability-identifier-naming, misc-use-internal-linkage): GoogleTest finds it by this name.
void PrintTo(Dim dim, std::ostream *stream) { *stream << dim.serialize(); }

namespace {

class DimTest : public testing::Test {
protected:
  static constexpr int64_t kLowest = Range().least, kHighest = Range().most;
  Dim m = Dim::symbol("m"), n = Dim::symbol("n"), seq = Dim::symbol("seq", {1, 512});
};

TEST_F(DimTest, EqualPolynomialsAreIdentical) {
  EXPECT_EQ((m + n) * (m - n), m * m - n * n);
  EXPECT_EQ((m + 3 - m).constant(), 3);
  EXPECT_EQ((m + 3).constant(), std::nullopt);
  EXPECT_EQ(min(m, n), min(n, m));
}

TEST_F(DimTest, TheRangeIsPartOfASymbol) {
  EXPECT_NE(Dim::symbol("m", {1, 8}), m);
  EXPECT_EQ(Dim::symbol("m", {8, 8}), 8);
  EXPECT_EQ((2 * seq + 1).range(), (Range{3, 1025}));
}

TEST_F(DimTest, DivisionRoundsDown) {
  EXPECT_EQ(floorDiv(-7, 2), -4);
  EXPECT_EQ(floorDiv(7, -2), -4);
  EXPECT_EQ(mod(-7, 2), 1);
  EXPECT_EQ(mod(7, -2), -1);
  EXPECT_EQ(ceilDiv(7, 2), 4);
  EXPECT_EQ(ceilDiv(7, -2), -3);
  EXPECT_EQ(roundUp(17, 16), 32);
  EXPECT_EQ(floorDiv(m, 0), 0);
  EXPECT_EQ(mod(m, 0), 0);
}

TEST_F(DimTest, ExactDivisionResolvesAReshape) {
  EXPECT_EQ(floorDiv(m * n * 384, m * n * 12), 32);
  EXPECT_EQ(floorDiv(m * n * 384, 64), 6 * m * n);
  EXPECT_EQ(floorDiv(m * (n + seq) * 64, (n + seq) * 8), 8 * m);
  EXPECT_EQ(floorDiv((m + 1) * (n + 2), m + 1), n + 2);
  EXPECT_EQ(floorDiv((m - 2) * (n - 2) * 3, (m - 2) * (n - 2)), 3);
  EXPECT_EQ(floorDiv(ceilDiv(m, 2) * ceilDiv(n, 2) * 8, ceilDiv(n, 2) * 2), ceilDiv(m, 2) * 4);
  EXPECT_EQ(floorDiv((8 - m) * n, 8 - m), n);
  EXPECT_EQ(mod(m * n * 384, n * 12), 0);
}

TEST_F(DimTest, StridesCompose) {
  EXPECT_EQ(ceilDiv(ceilDiv(m, 2), 2), ceilDiv(m, 4));
  EXPECT_EQ(mod(mod(m, 64), 16), mod(m, 16));
}

TEST_F(DimTest, AFlatIndexSplitsIntoItsParts) {
  Dim i = Dim::index("i", m), j = Dim::index("j", n), k = Dim::index("k", 32);
  EXPECT_EQ(floorDiv(i * n + j, n), i);
  EXPECT_EQ(mod(i * n + j, n), j);
  Dim flat = (i * n + j) * 32 + k;
  EXPECT_EQ(floorDiv(flat, 32 * n), i);
  EXPECT_EQ(mod(floorDiv(flat, 32), n), j);
  EXPECT_EQ(mod(flat, 32 * n), 32 * j + k);
}

TEST_F(DimTest, TheLanesOfAVectorStayTogether) {
  Dim v = Dim::index("v", n), lane = Dim::index("lane", 16);
  EXPECT_EQ(floorDiv(16 * v + lane, 64), floorDiv(v, 4));
  EXPECT_EQ(mod(16 * v + lane, 64), 16 * mod(v, 4) + lane);
  EXPECT_EQ(mod(16 * v + lane, 64).coefficientOf(lane), Dim(1));
  EXPECT_EQ(mod(16 * v + lane, 24).coefficientOf(lane), std::nullopt);
}

TEST_F(DimTest, RecombineUndoesASplit) {
  Dim i = Dim::index("i", m * n);
  EXPECT_EQ(recombine(n * floorDiv(i, n) + mod(i, n)), i);
  EXPECT_EQ(recombine(64 * floorDiv(i, 64) + 8 * mod(floorDiv(i, 8), 8) + mod(i, 8)), i);
  EXPECT_EQ(recombine(mod(i, n)), mod(i, n));
}

TEST_F(DimTest, BoundsDecideExtrema) {
  EXPECT_EQ(min(seq, 512), seq);
  EXPECT_EQ(min(m, kHighest), m);
  EXPECT_EQ(max(m - n, kLowest), m - n);
  EXPECT_EQ(max(m + n, n), m + n);
  EXPECT_EQ(min(min(m, 8), 4), min(m, 4));
  EXPECT_TRUE(provablyLessEqual(m, roundUp(m, 16)));
  EXPECT_TRUE(provablyLessEqual(Dim::index("i", n), n - 1));
  EXPECT_FALSE(provablyLessEqual(1, m));
  EXPECT_FALSE(provablyLessEqual(m, m * n));
}

TEST_F(DimTest, Broadcasting) {
  EXPECT_EQ(broadcast(0, 1), 0);
  EXPECT_EQ(broadcast(1, 0), 0);
  EXPECT_EQ(broadcast(1, m), m);
  EXPECT_EQ(broadcast(m, 8), 8);
  EXPECT_EQ(broadcast(broadcast(m, n), n), broadcast(n, m));
  EXPECT_EQ(broadcast(m, n).substitute(m, 0).substitute(n, 1), 0);
  for (int64_t size : {0, 1, 2, 8, 9})
    EXPECT_EQ(broadcastFault(m, 8).substitute(m, size) == 0, size == 1 || size == 8) << size;
}

TEST_F(DimTest, OverflowIsAnError) {
  EXPECT_THROW(Dim(kHighest) + 1, CompileError);
  EXPECT_THROW(m * kHighest * 2, CompileError);
  EXPECT_THROW(floorDiv(kLowest, -1), CompileError);
}

TEST_F(DimTest, PrintsForPeople) {
  EXPECT_EQ((2 * m + floorDiv(seq, 2) - 1).str(), "2*m + floordiv(seq, 2) - 1");
  EXPECT_EQ(Dim::symbol("past + seq").str(), "past + seq");
  EXPECT_EQ((2 * Dim::symbol("past + seq")).str(), "2*(past + seq)");
}

TEST_F(DimTest, AnyNameSurvivesSerialisation) {
  using namespace std::string_view_literals;
  for (std::string_view name :
       {""sv, " "sv, "past + 1"sv, "min"sv, "7"sv, "it's"sv, "%41"sv, "a\"b\\c"sv, "größe"sv, "a\0\n"sv, "n{1:2}"sv}) {
    Dim dim = max(Dim::symbol(name) - 3, Dim::symbol(name, {-5, kHighest}));
    EXPECT_EQ(Dim::parse(dim.serialize()), dim);
    EXPECT_EQ(dim.serialize().find_first_of("\"\\\n"), std::string::npos) << "would need escaping in the IR";
  }
  for (Dim dim : {Dim(kLowest), Dim(kHighest), m * kLowest, m + kLowest})
    EXPECT_EQ(Dim::parse(dim.serialize()), dim);
}

TEST_F(DimTest, MalformedTextIsRefused) {
  for (const char *text :
       {"", "m +", "m n", "min(m)", "root(m, 2)", "'m", "'%zz'", "m{2:1}", "m{1:", "9223372036854775808", "2**m"})
    EXPECT_EQ(Dim::parse(text), std::nullopt) << text;
}

} // namespace
} // namespace pliant
