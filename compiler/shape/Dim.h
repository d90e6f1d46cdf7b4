// Symbolic integers: the sizes of tensors, and the indices and addresses inside kernels.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace pliant {

struct Atom;
struct Term;
struct Polynomial;

/// A closed interval. The ends of int64_t stand for "no bound".
struct Range {
  int64_t least = std::numeric_limits<int64_t>::min();
  int64_t most = std::numeric_limits<int64_t>::max();
  bool operator==(const Range &) const = default;
};

/// The range of a size about which nothing was promised. No address space holds a longer axis.
inline constexpr Range kAnySize{0, int64_t{1} << 47};

/// An interned, canonical integer polynomial over atoms. Equal polynomials are the same pointer, so `==` is cheap and
/// means "provably equal"; `!=` only means "not proved". Safe to use from any thread. Arithmetic that overflows a
/// coefficient throws CompileError.
class Dim {
public:
  Dim(int64_t value = 0); // NOLINT(google-explicit-constructor): a number is a Dim.

  /// The range is part of a symbol's identity.
  static Dim symbol(std::string_view name, Range range = kAnySize);
  /// A loop index, known to lie in [0, extent).
  static Dim index(std::string_view name, Dim extent);
  static Dim of(const Atom *atom);
  static Dim of(std::vector<Term> terms);

  std::span<const Term> terms() const;
  std::optional<int64_t> constant() const;
  /// The atom that this is, if it is nothing more.
  const Atom *atom() const;
  bool isSymbol() const;
  Range range() const;

  /// The symbols and indices in this, at any depth, each once and in canonical order.
  std::span<const Atom *const> leaves() const;
  bool uses(Dim leaf) const;
  /// Rebuilds this with the symbols and indices for which `replacement` gives a value replaced.
  Dim substitute(const std::function<std::optional<Dim>(Dim leaf)> &replacement) const;
  Dim substitute(Dim leaf, Dim replacement) const;
  /// The `c` of `c*leaf + rest`, if `leaf` occurs in neither.
  std::optional<Dim> coefficientOf(Dim leaf) const;

  /// For people: "2*batch + floordiv(height, 2)".
  std::string str() const;
  /// For the IR: with ranges and quoted names, so that `parse` gives the same Dim back.
  std::string serialize() const;
  static std::optional<Dim> parse(std::string_view text);

  const Polynomial *opaque() const { return polynomial; }
  friend bool operator==(Dim a, Dim b) { return a.polynomial == b.polynomial; }

private:
  struct Interned {};
  Dim(Interned, const Polynomial *polynomial) : polynomial(polynomial) {}
  const Polynomial *polynomial;
};

/// What a polynomial cannot look into. Interned.
struct Atom {
  enum class Kind : uint8_t { Symbol, Index, FloorDiv, Mod, Min, Max, Broadcast };
  Kind kind;
  std::string name; ///< Of a symbol or an index.
  Dim a, b;         ///< The operands. An index has its extent in `a`.
  Range range;

  bool isLeaf() const { return kind == Kind::Symbol || kind == Kind::Index; }
};

struct Term {
  int64_t coefficient;
  std::vector<const Atom *> factors;
  bool operator==(const Term &) const = default;
};

Dim operator+(Dim a, Dim b);
Dim operator-(Dim a, Dim b);
Dim operator-(Dim a);
Dim operator*(Dim a, Dim b);
Dim product(std::span<const Dim> factors);

/// These round down, and simplify on the assumption that the divisor is not 0. At run time, dividing by 0 gives 0.
Dim floorDiv(Dim a, Dim b);
Dim mod(Dim a, Dim b);
Dim ceilDiv(Dim a, Dim b);
Dim roundUp(Dim a, int64_t multiple);

Dim min(Dim a, Dim b);
Dim max(Dim a, Dim b);
/// The size that two sizes broadcast to, provided that they do: the caller checks `broadcastFault`.
Dim broadcast(Dim a, Dim b);
/// 0 if `from` is 1 or equals `to`, and otherwise positive.
Dim broadcastFault(Dim from, Dim to);
Dim abs(Dim a);

/// Applies an operator by its kind.
Dim apply(Atom::Kind kind, Dim a, Dim b);

/// True only if it holds for all values of the symbols. False means "not proved".
bool provablyLessEqual(Dim a, Dim b);

/// Undoes the splitting of an index where that is shorter: `n*floordiv(i, n) + mod(i, n)` is `i`.
Dim recombine(Dim a);

/// A total order that does not depend on addresses, so that output is the same from run to run.
int compare(Dim a, Dim b);

} // namespace pliant

template <>
struct std::hash<pliant::Dim> {
  size_t operator()(pliant::Dim dim) const { return std::hash<const void *>()(dim.opaque()); }
};
