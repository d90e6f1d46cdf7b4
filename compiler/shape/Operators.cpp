// Division, remainder, extrema and broadcasting, each simplified as far as the operands' bounds allow.
#include "compiler/shape/Capped.h"
#include "compiler/shape/Intern.h"
#include "compiler/support/Error.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

namespace pliant {
namespace {

using Kind = Atom::Kind;
using detail::floorDivide;
using detail::makeOperator;

std::optional<Term> divideTerm(Term term, const Term &divisor) {
  bool overflows = term.coefficient == Range().least && divisor.coefficient == -1;
  if (overflows || term.coefficient % divisor.coefficient != 0)
    return std::nullopt;
  term.coefficient /= divisor.coefficient;
  for (const Atom *factor : divisor.factors) {
    auto found = std::ranges::find(term.factors, factor);
    if (found == term.factors.end())
      return std::nullopt;
    term.factors.erase(found);
  }
  return term;
}

Term commonFactor(const Term &x, Term y) {
  constexpr int64_t lowest = Range().least;
  Term common{x.coefficient == lowest || y.coefficient == lowest ? 1 : std::gcd(x.coefficient, y.coefficient), {}};
  for (const Atom *factor : x.factors)
    if (auto found = std::ranges::find(y.factors, factor); found != y.factors.end()) {
      common.factors.push_back(factor);
      y.factors.erase(found);
    }
  return common;
}

struct Division {
  Dim quotient, remainder;
};

/// Takes whole multiples of `divisor` out of `dividend` for as long as that shortens it.
Division takeMultiples(Dim dividend, Dim divisor) {
  // Each term is then a multiple or not, so a long sum takes one pass.
  if (divisor.terms().size() == 1) {
    std::vector<Term> multiples, others;
    for (const Term &term : dividend.terms()) {
      std::optional<Term> multiple = divideTerm(term, divisor.terms()[0]);
      (multiple ? multiples : others).push_back(multiple.value_or(term));
    }
    return {Dim::of(std::move(multiples)), Dim::of(std::move(others))};
  }
  Division result{0, dividend};
  for (size_t i = 0; i < result.remainder.terms().size(); ++i) {
    auto multiple = divideTerm(result.remainder.terms()[i], divisor.terms()[0]);
    if (!multiple)
      continue;
    Dim part = Dim::of({*multiple}), rest = result.remainder - part * divisor;
    if (rest.terms().size() < result.remainder.terms().size()) {
      result = {result.quotient + part, rest};
      i = -1;
    }
  }
  return result;
}

/// The same, and then out of the constant term.
Division divide(Dim dividend, Dim divisor) {
  Division result = takeMultiples(dividend, divisor);
  auto terms = result.remainder.terms();
  if (auto size = divisor.constant(); size > 0 && !terms.empty() && terms.back().factors.empty()) {
    Dim whole = floorDivide(terms.back().coefficient, *size);
    result = {result.quotient + whole, result.remainder - whole * divisor};
  }
  return result;
}

bool isBelow(Dim value, Dim limit) { return provablyLessEqual(0, value) && provablyLessEqual(value, limit - 1); }

/// `dividend` as `factor*high + low` with `low` in [0, factor), and `divisor` as `factor*rest`.
struct Factored {
  Dim factor, high, low, rest;
};

std::optional<Factored> factorOut(Dim dividend, Dim divisor) {
  if (divisor.range().least < 0)
    return std::nullopt;
  std::unordered_set<Dim> tried{1, divisor};
  for (Term common : dividend.terms()) {
    for (const Term &term : divisor.terms())
      common = commonFactor(common, term);
    Dim factor = Dim::of({common});
    if (!tried.insert(factor).second)
      continue;
    if (auto [high, low] = divide(dividend, factor); isBelow(low, factor))
      return Factored{factor, high, low, divide(divisor, factor).quotient};
  }
  return std::nullopt;
}

/// A term of `dim` that is a bare division or remainder by a constant.
const Atom *findByConstant(Dim dim, Kind kind) {
  for (const Term &term : dim.terms())
    if (term.coefficient == 1 && term.factors.size() == 1 && term.factors[0]->kind == kind &&
        term.factors[0]->b.constant())
      return term.factors[0];
  return nullptr;
}

Dim extremum(Kind kind, Dim a, Dim b) {
  auto wins = [&](Dim x, Dim y) { return kind == Kind::Min ? provablyLessEqual(x, y) : provablyLessEqual(y, x); };
  if (wins(a, b))
    return a;
  if (wins(b, a))
    return b;
  for (auto [outer, other] : {std::pair{a, b}, {b, a}})
    if (const Atom *inner = outer.atom(); inner && inner->kind == kind) {
      if (wins(other, inner->a))
        return extremum(kind, inner->b, other);
      if (wins(other, inner->b))
        return extremum(kind, inner->a, other);
    }
  return compare(a, b) < 0 ? makeOperator(kind, a, b) : makeOperator(kind, b, a);
}

/// Whether `a` is already the result of broadcasting it with `b`: it can be 1 only if `b` is.
bool absorbs(Dim a, Dim b) {
  if (a == b || b == 1 || isCapped(b, a) || a.range().least > 1 || a.range().most < 1)
    return true;
  if (a.isSymbol())
    return b.substitute(a, 1) == 1;
  const Atom *atom = a.atom();
  return atom && atom->kind == Kind::Broadcast && (absorbs(atom->a, b) || absorbs(atom->b, b));
}

size_t countOperators(Dim dim) {
  size_t count = 0;
  for (const Term &term : dim.terms())
    count += std::ranges::count_if(term.factors, [](const Atom *factor) { return !factor->isLeaf(); });
  return count;
}

std::optional<Dim> recombineOnce(Dim dim) {
  for (const Term &term : dim.terms())
    for (const Atom *atom : term.factors) {
      auto linear = atom->kind == Kind::Mod ? detail::isolate(dim, atom) : std::nullopt;
      if (!linear)
        continue;
      Dim expanded = linear->coefficient * (atom->a - atom->b * floorDiv(atom->a, atom->b)) + linear->rest;
      if (countOperators(expanded) < countOperators(dim))
        return expanded;
    }
  return std::nullopt;
}

} // namespace

int64_t detail::floorDivide(int64_t a, int64_t b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }

Dim floorDiv(Dim a, Dim b) {
  if (a == 0 || b == 0)
    return 0;
  if (b.range().most < 0)
    return floorDiv(-a, -b);
  if (a.constant() && b.constant())
    return floorDivide(*a.constant(), *b.constant());
  if (isBelow(a, b))
    return 0;
  auto [quotient, rest] = divide(a, b);
  if (rest == 0 || isBelow(rest, b))
    return quotient;
  if (auto factored = factorOut(rest, b))
    return quotient + floorDiv(factored->high, factored->rest);
  if (const Atom *inner = b.constant() ? findByConstant(rest, Kind::FloorDiv) : nullptr)
    return quotient + floorDiv(inner->a + inner->b * (rest - Dim::of(inner)), inner->b * b);
  return quotient + makeOperator(Kind::FloorDiv, rest, b);
}

Dim mod(Dim a, Dim b) {
  if (a == 0 || b == 0)
    return 0;
  if (b.range().most < 0)
    return -mod(-a, -b);
  if (isBelow(a, b))
    return a;
  Dim rest = divide(a, b).remainder;
  if (rest == 0 || isBelow(rest, b))
    return rest;
  if (auto factored = factorOut(rest, b))
    return factored->factor * mod(factored->high, factored->rest) + factored->low;
  if (const Atom *inner = b.constant() ? findByConstant(rest, Kind::Mod) : nullptr; inner && mod(inner->b, b) == 0)
    return mod(rest - Dim::of(inner) + inner->a, b);
  return makeOperator(Kind::Mod, rest, b);
}

Dim ceilDiv(Dim a, Dim b) { return b.constant() > 0 ? floorDiv(a + b - 1, b) : -floorDiv(-a, b); }
Dim roundUp(Dim a, int64_t multiple) { return ceilDiv(a, multiple) * multiple; }

Dim min(Dim a, Dim b) { return extremum(Kind::Min, a, b); }
Dim max(Dim a, Dim b) { return extremum(Kind::Max, a, b); }
Dim abs(Dim a) { return max(a, -a); }

Dim broadcast(Dim a, Dim b) {
  if (b.constant() && b != 1 && (a == 1 || !a.constant()))
    return b;
  if (absorbs(a, b))
    return a;
  if (absorbs(b, a))
    return b;
  return compare(a, b) < 0 ? makeOperator(Kind::Broadcast, a, b) : makeOperator(Kind::Broadcast, b, a);
}

Dim broadcastFault(Dim from, Dim to) { return from == 1 || from == to ? 0 : min(abs(from - 1), abs(from - to)); }

Dim apply(Kind kind, Dim a, Dim b) {
  switch (kind) {
  case Kind::FloorDiv:
    return floorDiv(a, b);
  case Kind::Mod:
    return mod(a, b);
  case Kind::Min:
  case Kind::Max:
    return extremum(kind, a, b);
  case Kind::Broadcast:
    return broadcast(a, b);
  default:
    throw InternalError("a symbol is not an operator");
  }
}

Dim recombine(Dim a) {
  while (auto shorter = recombineOnce(a))
    a = *shorter;
  return a;
}

} // namespace pliant
