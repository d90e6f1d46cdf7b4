#include "compiler/import/Elementwise.h"

#include "compiler/import/Trust.h"
#include "compiler/ir/Functions.h"

#include <cmath>
#include <numbers>

namespace pliant::importer {
namespace {

Tensor asTensor(const Operand &operand, Tensor beside) {
  if (const auto *tensor = std::get_if<Tensor>(&operand.held))
    return *tensor;
  if (const auto *dim = std::get_if<Dim>(&operand.held))
    return scalarOf(beside.emitter(), *dim, beside.element());
  double number = std::get<double>(operand.held);
  if (beside.element().isFloat())
    return beside.scalarLike(number);
  if (std::trunc(number) != number || std::abs(number) > static_cast<double>(kAnySize.most))
    refuse("cannot use ", std::to_string(number), " on ", beside.element(), " elements");
  return asTensor(Dim(static_cast<int64_t>(number)), beside);
}

} // namespace

Tensor map(Function function, ArrayRef<Operand> operands) {
  size_t conditions = function == Function::Select;
  const Operand *typed = llvm::find_if(operands.drop_front(conditions),
                                       [](const Operand &each) { return std::holds_alternative<Tensor>(each.held); });
  if (typed == operands.end())
    throw InternalError("an elementwise expression has no tensor to take its type from");
  auto model = std::get<Tensor>(typed->held);
  if (!graph::isDefinedOn(function, model.element()))
    refuse("is not defined on ", model.element(), " elements");

  SmallVector<Tensor> tensors;
  for (const Operand &operand : operands) {
    Tensor tensor = asTensor(operand, model);
    tensors.push_back(tensors.size() < conditions ? tensor.expectBooleans() : tensor.expectElementOf(model));
  }
  Shape shape = shapeOfMap(tensors);
  auto values = llvm::map_to_vector(tensors, [&](Tensor tensor) { return tensor.expand(shape).value(); });
  return {model.emitter(), model.emitter().map(function, values)};
}

Tensor gelu(Tensor x, bool exact) {
  if (exact)
    return 0.5 * x * (1 + erf(x * (1 / std::numbers::sqrt2)));
  return 0.5 * x * (1 + tanh(std::numbers::sqrt2 * std::numbers::inv_sqrtpi * (x + 0.044715 * (x * x * x))));
}

Tensor softmax(Tensor x, ArrayRef<int64_t> axes) {
  Tensor powers = exp(x - x.reduce(Combiner::Max, axes));
  return powers * (1 / powers.sum(axes));
}

Tensor logSoftmax(Tensor x, ArrayRef<int64_t> axes) {
  Tensor shifted = x - x.reduce(Combiner::Max, axes);
  return shifted - log(exp(shifted).sum(axes));
}

Tensor floorMod(Tensor a, Operand b) {
  Tensor divisor = asTensor(b, a), rest = a % divisor;
  if (a.element().isUnsignedInteger())
    return rest;
  Tensor negative = less(divisor, 0);
  Tensor moved = where(where(negative, less(0, rest), less(rest, 0)), rest + divisor, rest);
  if (!a.element().isFloat())
    return moved;
  return where(equal(rest, 0), where(negative, a.scalarLike(-0.0), 0.0), moved);
}

/// Each step adds the tangent of the error, which cubes it.
Tensor angle(Tensor y, Tensor x) {
  Tensor guess = std::numbers::pi / 2 * y / (abs(y) + x);
  for (int steps = y.element().isF32() ? 2 : 3; steps > 0; --steps) {
    Tensor sine = sin(guess), cosine = cos(guess);
    guess = guess + (y * cosine - x * sine) / (x * cosine + y * sine);
  }
  return guess;
}

// Both divide by what the rounded sum or difference really was, which cancels its rounding error.

Tensor log1p(Tensor x) {
  Tensor sum = 1 + x.expectFloats(), added = sum - 1, logarithm = log(sum);
  return where(equal(added, 0), x, where(equal(added, x), logarithm, logarithm * (x / added)));
}

Tensor expm1(Tensor x) {
  Tensor power = exp(x), rough = power - 1;
  return where(equal(rough, 0), x, where(less(abs(x), 0.5), rough * (x / log(power)), rough));
}

} // namespace pliant::importer
