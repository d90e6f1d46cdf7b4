#include "compiler/host/Registers.h"

#include "compiler/support/Error.h"

namespace pliant {
namespace {

using format::Operator;

Operator operatorOf(const Atom &atom) {
  switch (atom.kind) {
  case Atom::Kind::FloorDiv:
    return Operator::FloorDiv;
  case Atom::Kind::Mod:
    return Operator::Mod;
  case Atom::Kind::Min:
    return Operator::Min;
  case Atom::Kind::Max:
    return Operator::Max;
  case Atom::Kind::Broadcast:
    return Operator::Broadcast;
  default:
    throw CompileError("the size '" + atom.name + "' is used where nothing has defined it");
  }
}

} // namespace

uint32_t Registers::fresh(int64_t value) {
  values.push_back(value);
  return values.size() - 1;
}

uint32_t Registers::emit(Operator op, uint32_t a, uint32_t b) {
  return pending.emplace_back(op, fresh(), a, b).result();
}

uint32_t Registers::of(Dim dim) {
  if (auto found = known.find(dim); found != known.end())
    return found->second;
  // One step is peeled off the end, so that expressions with a common start share it.
  auto binary = [&](Operator op, Dim a, Dim b) {
    uint32_t left = of(a);
    return known[dim] = emit(op, left, of(b));
  };
  if (auto value = dim.constant())
    return known[dim] = fresh(*value);
  if (const Atom *atom = dim.atom())
    return binary(operatorOf(*atom), atom->a, atom->b);
  Term last = dim.terms().back();
  if (dim.terms().size() > 1)
    return binary(Operator::Add, Dim::of({dim.terms().begin(), dim.terms().end() - 1}), Dim::of({last}));
  if (last.coefficient != 1)
    return binary(Operator::Mul, Dim::of({Term{1, last.factors}}), last.coefficient);
  Dim factor = Dim::of(last.factors.back());
  last.factors.pop_back();
  return binary(Operator::Mul, Dim::of({last}), factor);
}

std::vector<uint32_t> Registers::of(ArrayRef<Dim> dims) {
  std::vector<uint32_t> registers;
  for (Dim dim : dims)
    registers.push_back(of(dim));
  return registers;
}

uint32_t Registers::define(Dim symbol) { return known[symbol] = fresh(); }

void Registers::assign(uint32_t target, Dim value) {
  uint32_t source = of(value), zero = of(0);
  pending.emplace_back(Operator::Add, target, source, zero);
}

void Registers::assignTogether(ArrayRef<Dim> symbols, ArrayRef<Dim> next) {
  uint32_t zero = of(0);
  auto copies = llvm::map_to_vector(next, [&](Dim value) { return emit(Operator::Add, of(value), zero); });
  for (auto [symbol, copy] : llvm::zip_equal(symbols, copies))
    pending.emplace_back(Operator::Add, of(symbol), copy, zero);
}

void Registers::scoped(llvm::function_ref<void()> body) {
  auto before = known;
  body();
  known = std::move(before);
}

} // namespace pliant
