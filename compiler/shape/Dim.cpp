// Interning, canonical order and ring arithmetic.
#include "compiler/shape/Dim.h"

#include "compiler/shape/Intern.h"
#include "compiler/support/Error.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

namespace pliant {

struct Polynomial {
  std::vector<Term> terms;
  Range range;
  std::vector<const Atom *> leaves;
  bool operator==(const Polynomial &other) const { return terms == other.terms; }
};

namespace {

size_t mix(size_t seed, size_t value) { return (seed ^ value) * 0x9e3779b97f4a7c15ULL + (seed >> 29); }

struct Interning {
  size_t operator()(const Polynomial &polynomial) const {
    size_t seed = 0;
    for (const Term &term : polynomial.terms) {
      seed = mix(seed, term.coefficient);
      for (const Atom *factor : term.factors)
        seed = mix(seed, std::hash<const Atom *>()(factor));
    }
    return seed;
  }
  size_t operator()(const Atom &atom) const {
    return mix(mix(std::hash<std::string>()(atom.name), std::hash<Dim>()(atom.a)), std::hash<Dim>()(atom.b));
  }
  bool operator()(const Atom &x, const Atom &y) const {
    return x.kind == y.kind && x.a == y.a && x.b == y.b && x.range == y.range && x.name == y.name;
  }
};

/// Nodes never move and are never freed, so they are read without the lock.
struct Tables {
  std::mutex mutex;
  std::unordered_set<Polynomial, Interning> polynomials;
  std::unordered_set<Atom, Interning, Interning> atoms;
};

Tables &tables() {
  static auto *tables = new Tables;
  return *tables;
}

Dim intern(Atom atom) {
  std::unique_lock lock(tables().mutex);
  const Atom *interned = &*tables().atoms.insert(std::move(atom)).first;
  lock.unlock();
  return Dim::of(interned);
}

template <typename T>
int order(const T &a, const T &b) {
  return a < b ? -1 : b < a;
}

int compareAtoms(const Atom *x, const Atom *y) {
  if (x == y)
    return 0;
  if (int c = order(x->kind, y->kind))
    return c;
  if (int c = x->name.compare(y->name))
    return order(c, 0);
  if (int c = compare(x->a, y->a))
    return c;
  if (int c = compare(x->b, y->b))
    return c;
  return order(std::tie(x->range.least, x->range.most), std::tie(y->range.least, y->range.most));
}

bool atomBefore(const Atom *x, const Atom *y) { return compareAtoms(x, y) < 0; }

/// Higher degrees come first, so the constant is last.
int compareFactors(const Term &x, const Term &y) {
  if (int c = order(y.factors.size(), x.factors.size()))
    return c;
  for (size_t i = 0; i < x.factors.size(); ++i)
    if (int c = compareAtoms(x.factors[i], y.factors[i]))
      return c;
  return 0;
}

bool termBefore(const Term &x, const Term &y) { return compareFactors(x, y) < 0; }

void refuseOverflow(bool overflowed) {
  if (overflowed)
    throw CompileError("a size does not fit in 64 bits");
}

std::vector<const Atom *> collectLeaves(std::span<const Term> terms) {
  std::vector<const Atom *> leaves;
  for (const Term &term : terms)
    for (const Atom *factor : term.factors) {
      if (factor->isLeaf()) {
        leaves.push_back(factor);
        continue;
      }
      for (Dim operand : {factor->a, factor->b})
        leaves.insert(leaves.end(), operand.leaves().begin(), operand.leaves().end());
    }
  if (!std::ranges::is_sorted(leaves, atomBefore))
    std::ranges::sort(leaves, atomBefore);
  leaves.erase(std::unique(leaves.begin(), leaves.end()), leaves.end());
  return leaves;
}

const Polynomial *internCanonical(std::vector<Term> terms) {
  Polynomial polynomial{std::move(terms)};
  std::scoped_lock lock(tables().mutex);
  if (auto found = tables().polynomials.find(polynomial); found != tables().polynomials.end())
    return &*found;
  polynomial.range = detail::rangeOfSum(polynomial.terms);
  polynomial.leaves = collectLeaves(polynomial.terms);
  return &*tables().polynomials.insert(std::move(polynomial)).first;
}

using Replacement = std::function<std::optional<Dim>(Dim)>;

Dim rebuild(Dim dim, const Replacement &replacement, std::unordered_map<const Atom *, Dim> &done) {
  auto rebuildAtom = [&](const Atom *atom) {
    if (atom->isLeaf())
      return replacement(Dim::of(atom)).value_or(Dim::of(atom));
    Dim a = rebuild(atom->a, replacement, done), b = rebuild(atom->b, replacement, done);
    return a == atom->a && b == atom->b ? Dim::of(atom) : apply(atom->kind, a, b);
  };
  std::vector<Term> sum;
  for (const Term &term : dim.terms()) {
    Dim value = term.coefficient;
    for (const Atom *factor : term.factors) {
      if (!done.contains(factor)) {
        Dim rebuilt = rebuildAtom(factor);
        done.emplace(factor, rebuilt);
      }
      value = value * done.at(factor);
    }
    sum.insert(sum.end(), value.terms().begin(), value.terms().end());
  }
  return Dim::of(std::move(sum));
}

} // namespace

Dim::Dim(int64_t value) {
  // Most numbers are small, and these need neither the lock nor memory.
  constexpr int64_t kSmall = 128;
  static const auto small = [] {
    std::array<const Polynomial *, 2 * kSmall + 1> all{};
    for (int64_t each = -kSmall; each <= kSmall; ++each)
      all[each + kSmall] = each == 0 ? internCanonical({}) : internCanonical({Term{each, {}}});
    return all;
  }();
  polynomial = value >= -kSmall && value <= kSmall ? small[value + kSmall] : internCanonical({Term{value, {}}});
}

Dim Dim::symbol(std::string_view name, Range range) {
  if (range.least == range.most)
    return range.least;
  return intern({Atom::Kind::Symbol, std::string(name), 0, 0, range});
}

Dim Dim::index(std::string_view name, Dim extent) {
  int64_t most = extent.range().most;
  if (most <= 1)
    return 0;
  return intern({Atom::Kind::Index, std::string(name), extent, 0, {0, most == Range().most ? most : most - 1}});
}

Dim Dim::of(const Atom *atom) { return {Interned(), internCanonical({Term{1, {atom}}})}; }

Dim Dim::of(std::vector<Term> terms) {
  for (Term &term : terms)
    std::sort(term.factors.begin(), term.factors.end(), atomBefore);
  if (!std::ranges::is_sorted(terms, termBefore))
    std::ranges::sort(terms, termBefore);
  std::vector<Term> merged;
  merged.reserve(terms.size());
  for (Term &term : terms) {
    if (merged.empty() || merged.back().factors != term.factors)
      merged.push_back(std::move(term));
    else
      refuseOverflow(__builtin_add_overflow(merged.back().coefficient, term.coefficient, &merged.back().coefficient));
  }
  std::erase_if(merged, [](const Term &term) { return term.coefficient == 0; });
  return {Interned(), internCanonical(std::move(merged))};
}

std::span<const Term> Dim::terms() const { return polynomial->terms; }
Range Dim::range() const { return polynomial->range; }
std::span<const Atom *const> Dim::leaves() const { return polynomial->leaves; }

std::optional<int64_t> Dim::constant() const {
  if (terms().empty())
    return 0;
  return terms()[0].factors.empty() ? std::optional(terms()[0].coefficient) : std::nullopt;
}

const Atom *Dim::atom() const {
  bool bare = terms().size() == 1 && terms()[0].coefficient == 1 && terms()[0].factors.size() == 1;
  return bare ? terms()[0].factors[0] : nullptr;
}

bool Dim::isSymbol() const { return atom() && atom()->kind == Atom::Kind::Symbol; }

bool Dim::uses(Dim leaf) const { return std::find(leaves().begin(), leaves().end(), leaf.atom()) != leaves().end(); }

Dim Dim::substitute(const Replacement &replacement) const {
  std::unordered_map<const Atom *, Dim> done;
  return rebuild(*this, replacement, done);
}

Dim Dim::substitute(Dim leaf, Dim replacement) const {
  if (!uses(leaf))
    return *this;
  return substitute([&](Dim each) { return each == leaf ? std::optional(replacement) : std::nullopt; });
}

std::optional<Dim> Dim::coefficientOf(Dim leaf) const {
  if (!uses(leaf))
    return Dim(0);
  auto linear = detail::isolate(*this, leaf.atom());
  if (!linear || linear->coefficient.uses(leaf) || linear->rest.uses(leaf))
    return std::nullopt;
  return linear->coefficient;
}

Dim operator+(Dim a, Dim b) {
  if (a.terms().empty() || b.terms().empty())
    return a.terms().empty() ? b : a;
  std::vector<Term> terms(a.terms().size() + b.terms().size());
  std::ranges::merge(a.terms(), b.terms(), terms.begin(), termBefore);
  return Dim::of(std::move(terms));
}

Dim operator*(Dim a, Dim b) {
  if (a == 1 || b == 1)
    return a == 1 ? b : a;
  std::vector<Term> terms;
  for (const Term &x : a.terms())
    for (const Term &y : b.terms()) {
      Term &term = terms.emplace_back(x);
      refuseOverflow(__builtin_mul_overflow(x.coefficient, y.coefficient, &term.coefficient));
      term.factors.insert(term.factors.end(), y.factors.begin(), y.factors.end());
    }
  return Dim::of(std::move(terms));
}

Dim operator-(Dim a) { return a * -1; }
Dim operator-(Dim a, Dim b) { return a == b ? 0 : a + -b; }

Dim product(std::span<const Dim> factors) {
  Dim result = 1;
  for (Dim factor : factors)
    result = result * factor;
  return result;
}

int compare(Dim a, Dim b) {
  if (a == b)
    return 0;
  for (size_t i = 0; i < a.terms().size() && i < b.terms().size(); ++i) {
    if (int c = compareFactors(a.terms()[i], b.terms()[i]))
      return c;
    if (int c = order(a.terms()[i].coefficient, b.terms()[i].coefficient))
      return c;
  }
  return order(a.terms().size(), b.terms().size());
}

Dim detail::makeOperator(Atom::Kind kind, Dim a, Dim b) {
  Range range = rangeOfOperator(kind, a.range(), b.range());
  return range.least == range.most ? Dim(range.least) : intern({kind, "", a, b, range});
}

std::optional<detail::Linear> detail::isolate(Dim dim, const Atom *atom) {
  std::vector<Term> with, without;
  for (Term term : dim.terms()) {
    size_t power = std::erase(term.factors, atom);
    if (power > 1)
      return std::nullopt;
    (power ? with : without).push_back(std::move(term));
  }
  return Linear{Dim::of(std::move(with)), Dim::of(std::move(without))};
}

} // namespace pliant
