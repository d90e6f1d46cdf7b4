// Random expressions, each computed twice: as a Dim, and with plain integers at a number of points.
#include "compiler/shape/Dim.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <random>

namespace pliant {
namespace {

using Kind = Atom::Kind;
using Point = std::map<const Atom *, int64_t>;
/// Empty where the algebra promises nothing: after dividing by 0, or broadcasting sizes that do not fit.
using Plain = std::optional<int64_t>;

constexpr int kSeeds = 2000, kPoints = 24;

/// As the host program computes it.
int64_t applyOperator(Kind kind, int64_t a, int64_t b) {
  auto quotient = [&] { return static_cast<int64_t>(std::floor(static_cast<long double>(a) / b)); };
  switch (kind) {
  case Kind::FloorDiv:
    return b == 0 ? 0 : quotient();
  case Kind::Mod:
    return b == 0 ? 0 : a - b * quotient();
  case Kind::Min:
    return std::min(a, b);
  case Kind::Max:
    return std::max(a, b);
  default:
    return a == 1 ? b : a;
  }
}

bool isPromised(Kind kind, int64_t a, int64_t b) {
  if (kind == Kind::Broadcast)
    return a == b || a == 1 || b == 1;
  return b != 0 || kind == Kind::Min || kind == Kind::Max;
}

int64_t evaluate(Dim dim, const Point &point) {
  int64_t sum = 0;
  for (const Term &term : dim.terms()) {
    int64_t value = term.coefficient;
    for (const Atom *atom : term.factors)
      value *= atom->isLeaf() ? point.at(atom)
                              : applyOperator(atom->kind, evaluate(atom->a, point), evaluate(atom->b, point));
    sum += value;
  }
  return sum;
}

struct Expression {
  Dim dim;
  std::string text; ///< Before any simplification.
  std::array<Plain, kPoints> values;
};

class Generator {
public:
  Generator(int seed, bool withIndices) : random(seed) {
    leaves = {Dim::symbol("m"), Dim::symbol("n", {1, 12}), Dim::symbol("s", {-4, 5}), Dim::symbol("u", Range())};
    if (withIndices)
      for (Dim extent : {leaves[0], leaves[1], Dim(4), leaves[0] * leaves[1], ceilDiv(leaves[0], 4)})
        leaves.push_back(Dim::index("i" + std::to_string(leaves.size()), extent));
    for (Point &point : points)
      for (Dim leaf : leaves) {
        // An index exists only inside its loop, so with indices no extent is 0.
        int64_t least = std::max<int64_t>(leaf == leaves[0] ? withIndices : leaf.range().least, -9);
        int64_t most = leaf.isSymbol() ? std::min<int64_t>(leaf.range().most, 17) : evaluate(leaf.atom()->a, point) - 1;
        point[leaf.atom()] = between(0, 1) ? between(least, most) : between(0, 1) ? least : most;
      }
  }

  int64_t between(int64_t least, int64_t most) { return least + static_cast<int64_t>(random() % (most - least + 1)); }

  Expression expression(int depth) {
    if (depth == 0 || between(0, 7) == 0)
      return leaf();
    Expression a = expression(depth - 1), b = expression(static_cast<int>(between(0, depth - 1)));
    switch (between(0, 6)) {
    case 0:
      return add(a, b);
    case 1:
      return combine("sub", a.dim - b.dim, a, b, std::minus());
    case 2:
      return multiply(a, b);
    case 3: // What splitting an index looks like, which chance alone would seldom make.
      return operate(between(0, 1) ? Kind::FloorDiv : Kind::Mod, add(multiply(a, b), leaf()), multiply(b, leaf()));
    case 4: {
      Expression quotient = operate(Kind::FloorDiv, a, b);
      return add(multiply(quotient, between(0, 1) ? b : leaf()), operate(Kind::Mod, a, b));
    }
    default:
      return operate(static_cast<Kind>(between(int(Kind::FloorDiv), int(Kind::Broadcast))), a, b);
    }
  }

  std::vector<Dim> leaves;
  std::array<Point, kPoints> points;

private:
  Expression leaf() {
    constexpr std::array constants{-3, -1, 0, 1, 2, 2, 3, 4, 4, 6, 8, 16};
    Dim dim = between(0, 2) ? leaves[random() % leaves.size()] : Dim(constants[random() % constants.size()]);
    Expression result{dim, dim.str(), {}};
    std::ranges::transform(points, result.values.begin(), [&](const Point &point) { return evaluate(dim, point); });
    return result;
  }

  static Expression combine(const std::string &name, Dim dim, const Expression &a, const Expression &b,
                            const std::function<Plain(int64_t, int64_t)> &plain) {
    Expression result{dim, name + "(" + a.text + ", " + b.text + ")", {}};
    std::ranges::transform(a.values, b.values, result.values.begin(),
                           [&](Plain x, Plain y) { return x && y ? plain(*x, *y) : std::nullopt; });
    return result;
  }

  static Expression add(const Expression &a, const Expression &b) {
    return combine("add", a.dim + b.dim, a, b, std::plus());
  }
  static Expression multiply(const Expression &a, const Expression &b) {
    return combine("mul", a.dim * b.dim, a, b, std::multiplies());
  }
  static Expression operate(Kind kind, const Expression &a, const Expression &b) {
    constexpr std::array names{"floordiv", "mod", "min", "max", "broadcast"};
    return combine(
        names.at(int(kind) - int(Kind::FloorDiv)), apply(kind, a.dim, b.dim), a, b,
        [&](int64_t x, int64_t y) { return isPromised(kind, x, y) ? Plain(applyOperator(kind, x, y)) : Plain(); });
  }

  std::mt19937_64 random;
};

/// Stops at the first expression that fails.
void forEachExpression(bool withIndices, const std::function<void(Generator &, const Expression &)> &check) {
  for (int seed = 0; seed < kSeeds && !testing::Test::HasFailure(); ++seed) {
    Generator generator(seed, withIndices);
    Expression expression = generator.expression(1 + seed % 3);
    SCOPED_TRACE(expression.text + " became " + expression.dim.str());
    check(generator, expression);
  }
}

void expectValues(Dim dim, const Generator &generator, const Expression &expression) {
  for (int i = 0; i < kPoints; ++i)
    if (expression.values[i])
      ASSERT_EQ(evaluate(dim, generator.points[i]), expression.values[i]) << dim.str();
}

class DimPropertyTest : public testing::TestWithParam<bool> {};
INSTANTIATE_TEST_SUITE_P(WithIndices, DimPropertyTest, testing::Bool());

TEST_P(DimPropertyTest, SimplifyingKeepsTheValue) {
  forEachExpression(GetParam(), [](Generator &generator, const Expression &e) { expectValues(e.dim, generator, e); });
}

TEST_P(DimPropertyTest, RecombiningKeepsTheValue) {
  forEachExpression(GetParam(),
                    [](Generator &generator, const Expression &e) { expectValues(recombine(e.dim), generator, e); });
}

TEST_P(DimPropertyTest, SubstitutingEveryLeafGivesTheValue) {
  forEachExpression(GetParam(), [](Generator &generator, const Expression &e) {
    if (!e.values[0])
      return;
    Dim dim = e.dim;
    for (Dim leaf : generator.leaves)
      dim = dim.substitute(leaf, generator.points[0].at(leaf.atom()));
    EXPECT_EQ(dim.constant(), e.values[0]);
  });
}

// Checks are dropped on the strength of these two, so they must hold even where a divisor is 0.

TEST_P(DimPropertyTest, TheRangeHoldsEveryValue) {
  forEachExpression(GetParam(), [](Generator &generator, const Expression &e) {
    for (const Point &point : generator.points) {
      ASSERT_GE(evaluate(e.dim, point), e.dim.range().least);
      ASSERT_LE(evaluate(e.dim, point), e.dim.range().most);
    }
  });
}

TEST_P(DimPropertyTest, NoProofHasACounterexample) {
  int proofs = 0;
  forEachExpression(GetParam(), [&](Generator &generator, const Expression &e) {
    for (Dim other : {Dim(0), generator.expression(1).dim, generator.expression(2).dim})
      for (auto [a, b] : {std::pair{e.dim, other}, {other, e.dim}}) {
        int64_t excess = Range().least;
        for (const Point &point : generator.points)
          excess = std::max(excess, evaluate(a, point) - evaluate(b, point));
        ASSERT_FALSE(provablyLessEqual(a, b + excess - 1)) << a.str() << " <= " << (b + excess - 1).str();
        proofs += provablyLessEqual(a, b + excess);
      }
  });
  EXPECT_GT(proofs, kSeeds / 2) << "a prover that proves nothing is sound too";
}

TEST(DimTextTest, ParsingUndoesSerialising) {
  forEachExpression(false, [](Generator &, const Expression &e) {
    std::optional<Dim> parsed = Dim::parse(e.dim.serialize());
    EXPECT_TRUE(parsed == e.dim) << (parsed ? parsed->str() : "not parsed");
  });
}

} // namespace
} // namespace pliant
