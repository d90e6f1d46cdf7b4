#include "compiler/interpret/Symbols.h"

#include "compiler/support/Error.h"

#include "llvm/Support/FormatVariadic.h"

namespace pliant::interpreter {
namespace {

int64_t narrow(__int128 value) {
  if (value != static_cast<int64_t>(value))
    throw CompileError("a size does not fit in 64 bits");
  return static_cast<int64_t>(value);
}

/// Takes the divisor's sign.
__int128 modulo(__int128 a, __int128 b) { return (a % b + b) % b; }

} // namespace

void Symbols::define(Dim symbol, int64_t value) {
  Range range = symbol.range();
  if (value < range.least || value > range.most)
    throw CompileError(
        llvm::formatv("'{0}' is {1}, outside its range of {2} to {3}", symbol.str(), value, range.least, range.most)
            .str());
  values[symbol.atom()] = value;
}

int64_t Symbols::evaluate(Dim dim) const {
  __int128 sum = 0;
  for (const Term &term : dim.terms()) {
    __int128 value = term.coefficient;
    for (const Atom *factor : term.factors)
      value = narrow(value * evaluate(*factor));
    sum += value;
  }
  return narrow(sum);
}

Sizes Symbols::evaluate(ArrayRef<Dim> dims) const {
  return llvm::map_to_vector(dims, [&](Dim dim) { return evaluate(dim); });
}

int64_t Symbols::evaluate(const Atom &atom) const {
  if (atom.isLeaf()) {
    auto found = values.find(&atom);
    if (found == values.end())
      throw InternalError("nothing defines the symbol '" + atom.name + "'");
    return found->second;
  }
  int64_t a = evaluate(atom.a), b = evaluate(atom.b);
  switch (atom.kind) {
  case Atom::Kind::FloorDiv:
    return b == 0 ? 0 : narrow((a - modulo(a, b)) / b);
  case Atom::Kind::Mod:
    return b == 0 ? 0 : narrow(modulo(a, b));
  case Atom::Kind::Min:
    return std::min(a, b);
  case Atom::Kind::Max:
    return std::max(a, b);
  default:
    return a == 1 ? b : a;
  }
}

} // namespace pliant::interpreter
