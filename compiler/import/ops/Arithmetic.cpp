// Elementwise arithmetic, comparisons and logic.
#include "compiler/import/Overflow.h"
#include "compiler/import/ops/Operators.h"

#include <numbers>

namespace pliant::importer {
namespace {

template <Function F>
Tensor unary(Node &node) {
  return map(F, {node.input(0)});
}

template <Function F>
Tensor binary(Node &node) {
  return map(F, {node.input(0), node.input(1)});
}

template <Function F>
Tensor ordering(Node &node) {
  return compareInOwnType(F, node.input(0).expectNumbers(), node.input(1));
}

template <Function F>
Tensor reversedOrdering(Node &node) {
  return compareInOwnType(F, node.input(1).expectNumbers(), node.input(0));
}

template <Function F>
Tensor logical(Node &node) {
  return map(F, {node.input(0).expectBooleans(), node.input(1)});
}

template <Function F>
Tensor bitwise(Node &node) {
  return map(F, {node.input(0).expectIntegers(), node.input(1)});
}

template <Function F>
Tensor variadic(Node &node) {
  Tensors inputs = node.inputs();
  Tensor result = inputs.front().expectNumbers();
  for (Tensor next : llvm::drop_begin(inputs))
    result = map(F, {result, next});
  return result;
}

Tensor mean(Node &node) { return variadic<Function::Add>(node).expectFloats() / Dim(std::ssize(node.inputs())); }

Tensor power(Node &node) {
  Tensor base = node.input(0).expectNumbers(), exponent = node.input(1).expectNumbers();
  Type common = base.element();
  if (!common.isFloat() && exponent.element() != common)
    common = exponent.element().isFloat() ? Type(node.emitter().getF64Type()) : node.emitter().getI64Type();
  return pow(base.cast(common), exponent.cast(common)).cast(base.element());
}

Tensor modulo(Node &node) {
  Tensor a = node.input(0), b = node.input(1);
  return node.flag("fmod") ? a % b : floorMod(a, b);
}

Tensor clip(Node &node) {
  Tensor x = node.input(0).expectNumbers();
  if (node.opset() < 11) {
    double least = node.real("min", std::numeric_limits<float>::lowest());
    return clamp(x.expectFloats(), least, node.real("max", std::numeric_limits<float>::max()));
  }
  if (auto least = node.optionalInput(1))
    x = maximum(x, least->scalar());
  if (auto most = node.optionalInput(2))
    x = minimum(x, most->scalar());
  return x;
}

Tensor isInfinite(Node &node) {
  Tensor x = node.floatInput(0);
  bool positive = node.flag("detect_positive", true), negative = node.flag("detect_negative", true);
  if (!positive && !negative)
    return less(x, -kInfinity);
  return compareInOwnType(Function::Equal, positive && negative ? abs(x) : x, positive ? kInfinity : -kInfinity);
}

Tensor shift(Node &node) {
  node.text("direction");
  return node.choice("direction", {"LEFT", "RIGHT"}) == "LEFT" ? bitwise<Function::ShiftLeft>(node)
                                                               : bitwise<Function::ShiftRight>(node);
}

/// exp(x)/2, which stays finite for as long as sinh and cosh do.
Tensor halfExp(Tensor x) {
  Tensor root = exp(0.5 * x);
  return 0.5 * root * root;
}

Tensor hyperbolicSine(Node &node) {
  Tensor x = node.floatInput(0);
  return where(less(abs(x), 1), 0.5 * (expm1(x) - expm1(-x)), halfExp(x) - halfExp(-x));
}

/// Past this, x*x + 1 is x*x in any precision, and soon overflows.
constexpr double kHuge = 1e9;

Tensor inverseHyperbolicSine(Node &node) {
  Tensor x = node.floatInput(0), size = abs(x), square = x * x;
  Tensor result =
      where(less(size, kHuge), log1p(size + square / (1 + sqrt(square + 1))), log(size) + std::numbers::ln2);
  return where(less(x, 0), -result, result);
}

Tensor inverseHyperbolicCosine(Node &node) {
  Tensor x = node.floatInput(0), excess = x - 1;
  return where(less(x, kHuge), log1p(excess + sqrt(excess) * sqrt(x + 1)), log(x) + std::numbers::ln2);
}

Tensor arcsine(Node &node) {
  Tensor x = node.floatInput(0);
  return angle(x, sqrt((1 - x) * (1 + x)));
}

Tensor arccosine(Node &node) {
  Tensor x = node.floatInput(0);
  return 2 * angle(sqrt(1 - x), sqrt(1 + x));
}

Tensor arctangent(Node &node) {
  Tensor x = node.floatInput(0);
  return angle(clamp(x, -kHuge * kHuge, kHuge * kHuge), x.scalarLike(1));
}

const Family kFamily{
    {"Abs", unary<Function::Abs>},
    {"Acos", arccosine},
    {"Acosh", inverseHyperbolicCosine},
    {"Add", binary<Function::Add>},
    {"And", logical<Function::And>},
    {"Asin", arcsine},
    {"Asinh", inverseHyperbolicSine},
    {"Atan", arctangent},
    {"Atanh", [](Node &node) { return 0.5 * (log1p(node.input(0)) - log1p(-node.input(0))); }},
    {"BitShift", shift},
    {"BitwiseAnd", bitwise<Function::And>},
    {"BitwiseNot", [](Node &node) { return node.input(0).expectIntegers() ^ -1; }},
    {"BitwiseOr", bitwise<Function::Or>},
    {"BitwiseXor", bitwise<Function::Xor>},
    {"Ceil", unary<Function::Ceil>},
    {"Clip", clip},
    {"Cos", unary<Function::Cos>},
    {"Cosh", [](Node &node) { return halfExp(node.floatInput(0)) + halfExp(-node.input(0)); }},
    {"Div", binary<Function::Div>},
    {"Equal", [](Node &node) { return compareInOwnType(Function::Equal, node.input(0), node.input(1)); }},
    {"Erf", unary<Function::Erf>},
    {"Exp", unary<Function::Exp>},
    {"Expm1", [](Node &node) { return expm1(node.input(0)); }},
    {"Floor", unary<Function::Floor>},
    {"Greater", reversedOrdering<Function::Less>},
    {"GreaterOrEqual", reversedOrdering<Function::LessEqual>},
    {"IsInf", isInfinite},
    {"IsNaN", [](Node &node) { return !compareInOwnType(Function::Equal, node.floatInput(0), node.input(0)); }},
    {"Less", ordering<Function::Less>},
    {"LessOrEqual", ordering<Function::LessEqual>},
    {"Log", unary<Function::Log>},
    {"Log1p", [](Node &node) { return log1p(node.input(0)); }},
    {"Max", variadic<Function::Max>},
    {"Mean", mean},
    {"Min", variadic<Function::Min>},
    {"Mod", modulo},
    {"Mul", binary<Function::Mul>},
    {"Neg", unary<Function::Neg>},
    {"Not", [](Node &node) { return !node.input(0); }},
    {"Or", logical<Function::Or>},
    {"Pow", power},
    {"Reciprocal", [](Node &node) { return 1 / node.floatInput(0); }},
    {"Round", unary<Function::Round>},
    {"Sign", [](Node &node) { return sign(node.input(0)); }},
    {"Sin", unary<Function::Sin>},
    {"Sinh", hyperbolicSine},
    {"Sqrt", unary<Function::Sqrt>},
    {"Sub", binary<Function::Sub>},
    {"Sum", variadic<Function::Add>},
    {"Tan", [](Node &node) { return unary<Function::Sin>(node) / unary<Function::Cos>(node); }},
    {"Tanh", unary<Function::Tanh>},
    {"Where", [](Node &node) { return where(node.input(0), node.input(1), node.input(2)); }},
    {"Xor", logical<Function::Xor>},
};

} // namespace
} // namespace pliant::importer
