#include "compiler/host/Registers.h"

#include "compiler/host/Sizes.h"

namespace pliant {

using format::Operator;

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
  if (auto value = dim.constant())
    return known[dim] = fresh(*value);
  auto [op, a, b] = lastOperationOf(dim);
  uint32_t left = of(a), right = of(b);
  return known[dim] = emit(op, left, right);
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
