#include "compiler/quantize/RoughErf.h"

#include "compiler/analysis/Splat.h"
#include "compiler/ir/Builder.h"

namespace pliant::quantize {
namespace {

using graph::Function;

/// erf(x)/x in powers of x^2: a minimax fit on [0, 2.7], beyond which it only grows. Clamped, it is within 1.4e-4 of
/// erf.
constexpr std::array kCoefficients{1.12759519,    -0.371614695,    0.105209142,   -0.0209722184,
                                   0.00271877809, -0.000202306983, 6.47828983e-06};

Value polynomialFor(graph::MapOp erf) {
  GraphBuilder b(erf);
  auto number = [&](double value) { return b.full(elementOf(erf), shapeOf(erf), value); };
  Value x = erf.getInputs()[0];
  if (std::optional<double> divisor = mapOf(x, Function::Div) ? floatSplatOf(operandOfMap(x, Function::Div, 1)) : 0.0;
      divisor && std::isnormal(static_cast<float>(1 / *divisor)))
    x = b.map(Function::Mul, {operandOfMap(x, Function::Div, 0), number(1 / *divisor)});
  Value square = b.map(Function::Mul, {x, x}), sum = number(kCoefficients.back());
  for (double coefficient : llvm::reverse(ArrayRef(kCoefficients).drop_back()))
    sum = b.map(Function::Add, {b.map(Function::Mul, {sum, square}), number(coefficient)});
  return b.map(Function::Min, {b.map(Function::Max, {b.map(Function::Mul, {sum, x}), number(-1)}), number(1)});
}

} // namespace

void roughenErfBefore(Value rounded) {
  for (SmallVector<Value> pending{rounded}; !pending.empty();) {
    Value x = pending.pop_back_val();
    if (!x.hasOneUse() || !elementOf(x).isF32())
      continue;
    if (graph::MapOp erf = mapOf(x, Function::Erf))
      x.replaceAllUsesWith(polynomialFor(erf));
    else if (isView(x.getDefiningOp()) || mapOf(x, Function::Mul) || mapOf(x, Function::Add))
      llvm::append_range(pending, x.getDefiningOp()->getOperands());
  }
}

} // namespace pliant::quantize
