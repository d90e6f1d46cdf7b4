// Elementwise expressions on Tensors, which broadcast as in NumPy but never change an element type unasked.
#pragma once

#include "compiler/import/Tensor.h"

#include <variant>

namespace pliant::importer {

/// A tensor, or a number or Dim that takes the element type of the tensor beside it.
struct Operand {
  // NOLINTBEGIN(google-explicit-constructor): `2 * x` should read as it does in NumPy.
  Operand(Tensor tensor) : held(tensor) {}
  Operand(double number) : held(std::in_place_type<double>, number) {}
  Operand(Dim dim) : held(dim) {}
  // NOLINTEND(google-explicit-constructor)

  std::variant<Tensor, double, Dim> held;
};

/// At least one operand, besides the condition of a Select, must be a tensor.
Tensor map(Function function, ArrayRef<Operand> operands);

inline Tensor operator-(Tensor x) { return map(Function::Neg, {x}); }
inline Tensor operator+(Operand a, Operand b) { return map(Function::Add, {a, b}); }
inline Tensor operator-(Operand a, Operand b) { return map(Function::Sub, {a, b}); }
inline Tensor operator*(Operand a, Operand b) { return map(Function::Mul, {a, b}); }
inline Tensor operator/(Operand a, Operand b) { return map(Function::Div, {a, b}); }
inline Tensor operator%(Operand a, Operand b) { return map(Function::Rem, {a, b}); }
inline Tensor operator&(Operand a, Operand b) { return map(Function::And, {a, b}); }
inline Tensor operator|(Operand a, Operand b) { return map(Function::Or, {a, b}); }
inline Tensor operator^(Operand a, Operand b) { return map(Function::Xor, {a, b}); }
inline Tensor operator<<(Operand a, Operand b) { return map(Function::ShiftLeft, {a, b}); }
inline Tensor operator>>(Operand a, Operand b) { return map(Function::ShiftRight, {a, b}); }
inline Tensor operator!(Tensor x) { return x.expectBooleans() ^ 1; }

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

inline Tensor equal(Operand a, Operand b) { return map(Function::Equal, {a, b}); }
inline Tensor less(Operand a, Operand b) { return map(Function::Less, {a, b}); }
inline Tensor lessEqual(Operand a, Operand b) { return map(Function::LessEqual, {a, b}); }
inline Tensor isNan(Tensor x) { return !equal(x, x); }
inline Tensor where(Tensor condition, Operand a, Operand b) { return map(Function::Select, {condition, a, b}); }
inline Tensor minimum(Operand a, Operand b) { return map(Function::Min, {a, b}); }
inline Tensor maximum(Operand a, Operand b) { return map(Function::Max, {a, b}); }
inline Tensor clamp(Tensor x, Operand least, Operand most) { return minimum(maximum(x, least), most); }
inline Tensor pow(Tensor base, Operand exponent) { return map(Function::Pow, {base, exponent}); }

inline Tensor abs(Tensor x) { return map(Function::Abs, {x}); }
inline Tensor sqrt(Tensor x) { return map(Function::Sqrt, {x}); }
inline Tensor exp(Tensor x) { return map(Function::Exp, {x}); }
inline Tensor log(Tensor x) { return map(Function::Log, {x}); }
inline Tensor tanh(Tensor x) { return map(Function::Tanh, {x}); }
inline Tensor erf(Tensor x) { return map(Function::Erf, {x}); }
inline Tensor sin(Tensor x) { return map(Function::Sin, {x}); }
inline Tensor cos(Tensor x) { return map(Function::Cos, {x}); }
inline Tensor round(Tensor x) { return map(Function::Round, {x}); }
inline Tensor floor(Tensor x) { return map(Function::Floor, {x}); }
inline Tensor ceil(Tensor x) { return map(Function::Ceil, {x}); }

inline Tensor sigmoid(Tensor x) { return 1 / (1 + exp(-x)); }
/// With erf, or else in the form that approximates it by tanh.
Tensor gelu(Tensor x, bool exact);
/// In the form that attention is recognised by.
Tensor softmax(Tensor x, ArrayRef<int64_t> axes);
Tensor logSoftmax(Tensor x, ArrayRef<int64_t> axes);

/// `x * factor`, with no multiplication by 1.
inline Tensor scaled(Tensor x, double factor) { return factor == 1 ? x : x * factor; }
/// The remainder with the divisor's sign.
Tensor floorMod(Tensor a, Operand b);
inline Tensor sign(Tensor x) { return where(less(x.expectNumbers(), 0), -1, where(less(0, x), 1, x)); }
/// The angle of the point (x, y), where x is not negative.
Tensor angle(Tensor y, Tensor x);
/// log(1 + x) and exp(x) - 1, accurate near 0.
Tensor log1p(Tensor x);
Tensor expm1(Tensor x);
inline Tensor softplus(Tensor x) { return maximum(x, 0) + log1p(exp(-abs(x))); }
inline Tensor softsign(Tensor x) { return x / (1 + abs(x)); }
inline Tensor hardSigmoid(Tensor x, double alpha, double beta) { return clamp(x * alpha + beta, 0, 1); }
inline Tensor elu(Tensor x, double alpha) { return where(less(x, 0), scaled(exp(x) - 1, alpha), x); }
inline Tensor leaky(Tensor x, Operand slope) { return where(less(x, 0), x * slope, x); }

/// What the norms multiply by. It has the reduced shape.
inline Tensor inverseRootMeanSquare(Tensor x, ArrayRef<int64_t> axes, double epsilon) {
  return 1 / sqrt((x * x).mean(axes) + epsilon);
}

} // namespace pliant::importer
