// What can be proved about a Dim's value: first by intervals, then by replacing atoms with their symbolic bounds.
#include "compiler/shape/Intern.h"
#include "compiler/support/Error.h"

#include <algorithm>
#include <unordered_map>

namespace pliant {
namespace {

using Kind = Atom::Kind;
using Wide = __int128;

constexpr int64_t kLowest = Range().least, kHighest = Range().most;
constexpr Wide kInfinity = Wide{1} << 100;

Wide lowerEnd(Range range) { return range.least == kLowest ? -kInfinity : range.least; }
Wide upperEnd(Range range) { return range.most == kHighest ? kInfinity : range.most; }

Range narrow(Wide least, Wide most) {
  return {static_cast<int64_t>(std::clamp<Wide>(least, kLowest, kHighest - 1)),
          static_cast<int64_t>(std::clamp<Wide>(most, kLowest + 1, kHighest))};
}

Wide multiplyEnds(Wide a, Wide b) {
  Wide result = 0;
  if (__builtin_mul_overflow(a, b, &result))
    return (a < 0) == (b < 0) ? kInfinity : -kInfinity;
  return std::clamp(result, -kInfinity, kInfinity);
}

Range multiply(Range a, Range b) {
  auto [least, most] = std::minmax({multiplyEnds(lowerEnd(a), lowerEnd(b)), multiplyEnds(lowerEnd(a), upperEnd(b)),
                                    multiplyEnds(upperEnd(a), lowerEnd(b)), multiplyEnds(upperEnd(a), upperEnd(b))});
  return narrow(least, most);
}

Range rangeOfQuotient(Range a, Range b) {
  if (b.least < 0)
    return {};
  if (b.least != b.most || b.least == 0)
    return {std::min<int64_t>(a.least, 0), std::max<int64_t>(a.most, 0)};
  return {a.least == kLowest ? kLowest : detail::floorDivide(a.least, b.least),
          a.most == kHighest ? kHighest : detail::floorDivide(a.most, b.least)};
}

/// The atom to get rid of next. Indices go before the sizes that bound them, so that those sizes can cancel.
const Atom *nextToEliminate(Dim dim) {
  auto urgency = [](const Atom *atom) {
    bool indexed = std::ranges::any_of(Dim::of(atom).leaves(), [](auto *leaf) { return leaf->kind == Kind::Index; });
    int byKind = atom->isLeaf() ? 0 : atom->kind == Kind::FloorDiv ? 1 : 2;
    return byKind + (indexed ? 3 : 0);
  };
  const Atom *best = nullptr;
  for (const Term &term : dim.terms())
    for (const Atom *factor : term.factors)
      if (!best || urgency(factor) > urgency(best))
        best = factor;
  return best;
}

/// What a proof may spend. Each step may branch, and one on a product may double the number of terms.
struct Budget {
  int steps;
  size_t terms;
};

bool proveNonNegative(Dim dim, Budget &budget) {
  if (dim.range().least >= 0)
    return true;
  if (dim.range().most < 0 || --budget.steps < 0 || dim.terms().size() > budget.terms)
    return false;
  const Atom *atom = nextToEliminate(dim);
  auto linear = detail::isolate(dim, atom);
  if (!linear)
    return false;
  Dim slope = linear->coefficient, rest = linear->rest;
  bool rising = slope.range().least >= 0, falling = slope.range().most <= 0;
  auto holdsAt = [&](Dim value) { return proveNonNegative(slope * value + rest, budget); };
  auto holdsAtBothEnds = [&](Dim least, Dim most) { return (falling || holdsAt(least)) && (rising || holdsAt(most)); };

  switch (atom->kind) {
  case Kind::Index:
    return holdsAtBothEnds(0, atom->a - 1);
  case Kind::Mod:
    if (atom->b.range().least >= 0)
      return holdsAtBothEnds(0, atom->b.range().least > 0 ? atom->b - 1 : atom->b);
    break;
  case Kind::Min:
  case Kind::Max:
    if (atom->kind == Kind::Min ? falling : rising)
      return holdsAt(atom->a) || holdsAt(atom->b);
    [[fallthrough]];
  case Kind::Broadcast:
    return holdsAt(atom->a) && holdsAt(atom->b);
  case Kind::FloorDiv:
    // `divisor*quotient` is the dividend less a remainder. The value is an integer, so it need only exceed -1.
    if (auto divisor = atom->b.constant(); divisor && (rising || falling))
      if (proveNonNegative(slope * (rising ? atom->a - (*divisor - 1) : atom->a) + *divisor * (rest + 1) - 1, budget))
        return true;
    break;
  case Kind::Symbol:
    break;
  }
  bool bounded = (falling || atom->range.least != kLowest) && (rising || atom->range.most != kHighest);
  return bounded && holdsAtBothEnds(atom->range.least, atom->range.most);
}

} // namespace

Range detail::rangeOfSum(std::span<const Term> terms) {
  Wide least = 0, most = 0;
  for (const Term &term : terms) {
    Range range{term.coefficient, term.coefficient};
    for (const Atom *factor : term.factors)
      range = multiply(range, factor->range);
    least += lowerEnd(range);
    most += upperEnd(range);
  }
  return narrow(least, most);
}

Range detail::rangeOfOperator(Kind kind, Range a, Range b) {
  switch (kind) {
  case Kind::FloorDiv:
    return rangeOfQuotient(a, b);
  case Kind::Mod:
    return {std::min<int64_t>(b.least, 0), b.most == kHighest ? kHighest : std::max<int64_t>(b.most, 1) - 1};
  case Kind::Min:
    return {std::min(a.least, b.least), std::min(a.most, b.most)};
  case Kind::Max:
    return {std::max(a.least, b.least), std::max(a.most, b.most)};
  default:
    return {std::min(a.least, b.least), std::max(a.most, b.most)};
  }
}

bool provablyLessEqual(Dim a, Dim b) {
  if (a.constant() && b.constant())
    return a.constant() <= b.constant();
  if (a.range().most != kHighest && a.range().most <= b.range().least)
    return true;
  if (a.constant() == kLowest || b.constant() == kHighest)
    return true;
  try {
    thread_local std::unordered_map<Dim, bool> proved;
    Dim slack = b - a;
    if (auto found = proved.find(slack); found != proved.end())
      return found->second;
    Budget budget{.steps = 64, .terms = 2 * slack.terms().size() + 32};
    return proved[slack] = proveNonNegative(slack, budget);
  } catch (const CompileError &) {
    return false; // A step of the proof overflowed, which says nothing about the model.
  }
}

} // namespace pliant
