#include "compiler/backend/cpu/emit/Arithmetic.h"

#include "compiler/backend/cpu/emit/Transcendental.h"
#include "compiler/ir/Functions.h"
#include "compiler/support/Error.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

#include <cmath>

namespace pliant::cpu {
namespace {

namespace arith = mlir::arith;
namespace math = mlir::math;
using formula::Lanes;
using formula::State;
using graph::Combiner;
using graph::Function;
using llvm::APInt;

bool isUnsigned(Type element) { return element.isUnsignedInteger() || element.isInteger(1); }

APInt lowestOf(Type element) {
  unsigned width = element.getIntOrFloatBitWidth();
  return isUnsigned(element) ? APInt::getMinValue(width) : APInt::getSignedMinValue(width);
}

APInt highestOf(Type element) { return ~lowestOf(element); }

/// The float in every lane, if that is known.
std::optional<double> knownFloat(Lanes x) {
  auto broadcast = x.value.getDefiningOp<mlir::vector::BroadcastOp>();
  llvm::APFloat number(0.0);
  if (!mlir::matchPattern(broadcast ? broadcast.getSource() : x.value, mlir::m_ConstantFloat(&number)))
    return std::nullopt;
  return number.convertToDouble();
}

Lanes saturate(Lanes x, Type to) {
  Type bits = registerType(to);
  // Both are 0 or a power of two, and so exact in any float.
  double beyond = std::ldexp(1, static_cast<int>(to.getIntOrFloatBitWidth()) - (isUnsigned(to) ? 0 : 1));
  double lowest = isUnsigned(to) ? 0 : -beyond;
  if (to.getIntOrFloatBitWidth() <= 16) {
    Lanes inside =
        atMost(isUnsigned(to) ? select(x > 0, x, 0) : atLeast(select(equal(x, x), x, 0), lowest), beyond - 1);
    return inside.convert<arith::FPToSIOp>(x.builder->getI32Type()).convert<arith::TruncIOp>(bits);
  }
  Lanes safe = select(x < beyond, atLeast(x, lowest), 0);
  Lanes whole = isUnsigned(to) ? safe.convert<arith::FPToUIOp>(bits) : safe.convert<arith::FPToSIOp>(bits);
  return select(x >= beyond, whole.constant(highestOf(to)), whole);
}

Lanes convert(Lanes x, Type from, Type to) {
  Type bits = registerType(to);
  if (x.element() == bits)
    return x;
  if (to.isInteger(1))
    return unequal(x, 0);
  bool widens = to.getIntOrFloatBitWidth() > x.width();
  if (from.isFloat() && to.isFloat())
    return widens ? x.convert<arith::ExtFOp>(to) : x.convert<arith::TruncFOp>(to);
  if (from.isFloat())
    return saturate(x, to);
  if (to.isFloat())
    return isUnsigned(from) ? x.convert<arith::UIToFPOp>(to) : x.convert<arith::SIToFPOp>(to);
  if (!widens)
    return x.convert<arith::TruncIOp>(bits);
  return isUnsigned(from) ? x.convert<arith::ExtUIOp>(bits) : x.convert<arith::ExtSIOp>(bits);
}

/// Div or Rem. The divisors that can trap, 0 and -1, are replaced by 1.
Lanes divideIntegers(Function function, Type element, Lanes x, Lanes y) {
  Lanes traps = isUnsigned(element) ? equal(y, 0) : equal(y, 0) | equal(y, -1);
  Lanes divisor = select(traps, y.constant(1), y);
  if (function == Function::Rem)
    return isUnsigned(element) ? x.apply<arith::RemUIOp>(divisor) : x.apply<arith::RemSIOp>(divisor);
  return select(traps, x * y, isUnsigned(element) ? x.apply<arith::DivUIOp>(divisor) : x / divisor);
}

/// A negative exponent gives the truncated reciprocal, which is 0 unless the base is 1 or -1.
Lanes integerPower(Type element, Lanes x, Lanes y) {
  auto unfinished = [](const State &state) { return unequal(state[2], 0); };
  auto step = [](const State &state) -> State {
    Lanes product = state[0], base = state[1], exponent = state[2];
    return {select(equal(exponent & 1, 0), product, product * base), base * base, exponent >> 1};
  };
  Lanes power = formula::repeatWhile({x.constant(1), x, y}, unfinished, step)[0];
  return isUnsigned(element) ? power : select((y >= 0) | equal(abs(x), 1), power, 0);
}

Lanes floatPower(Lanes x, Lanes y) {
  // The exponents of a variance and of GELU's tanh form.
  if (knownFloat(y) == 2)
    return x * x;
  return knownFloat(y) == 3 ? x * x * x : pow(x, y);
}

Lanes extremum(Function function, Type element, Lanes x, Lanes y) {
  bool least = function == Function::Min;
  if (isUnsigned(element))
    return least ? x.apply<arith::MinUIOp>(y) : x.apply<arith::MaxUIOp>(y);
  if (element.isInteger())
    return least ? x.apply<arith::MinSIOp>(y) : x.apply<arith::MaxSIOp>(y);
  auto isNumber = [](Lanes lanes) { return !std::isnan(knownFloat(lanes).value_or(NAN)); };
  if (isNumber(x))
    std::swap(x, y);
  Lanes bounded = least ? atMost(x, y) : atLeast(x, y);
  if (isNumber(y))
    return bounded;
  // A comparison's mask of all ones is itself a NaN. Selecting `y` instead would take two more instructions.
  Lanes bits = bounded.bits();
  return select(isNan(y), bits.constant(-1), bits).convert<arith::BitcastOp>(element);
}

Lanes compareUnsigned(arith::CmpIPredicate predicate, Lanes x, Lanes y) {
  return {x.builder, arith::CmpIOp::create(*x.builder, predicate, x.value, y.value)};
}

Lanes shift(Function function, Type element, Lanes x, Lanes y) {
  Lanes most = y.constant(x.width() - 1), count = y.apply<arith::MinUIOp>(most);
  if (function == Function::ShiftRight && !isUnsigned(element))
    return x.apply<arith::ShRSIOp>(count);
  return select(equal(count, y),
                function == Function::ShiftLeft ? x.apply<arith::ShLIOp>(count) : x.apply<arith::ShRUIOp>(count), 0);
}

Lanes unary(Function function, Type from, Type to, Lanes x) {
  switch (function) {
  case Function::Cast:
    return convert(x, from, to);
  case Function::Bitcast:
    return x.element() == registerType(to) ? x : x.convert<arith::BitcastOp>(registerType(to));
  case Function::Neg:
    return -x;
  case Function::Abs:
    return isUnsigned(from) ? x : abs(x);
  case Function::Sqrt:
    return x.apply<math::SqrtOp>();
  case Function::Exp:
    return exp(x);
  case Function::Log:
    return log(x);
  case Function::Tanh:
    return tanh(x);
  case Function::Erf:
    return erf(x);
  case Function::Sin:
    return sin(x);
  case Function::Cos:
    return cos(x);
  case Function::Floor:
    return x.apply<math::FloorOp>();
  case Function::Ceil:
    return x.apply<math::CeilOp>();
  case Function::Round:
    return x.apply<math::RoundEvenOp>();
  default:
    throw InternalError(stringifyFunction(function).str() + " does not take one operand");
  }
}

Lanes binary(Function function, Type element, Lanes x, Lanes y) {
  switch (function) {
  case Function::Add:
    return x + y;
  case Function::Sub:
    return x - y;
  case Function::Mul:
    return x * y;
  case Function::Div:
    return element.isFloat() ? x / y : divideIntegers(function, element, x, y);
  case Function::Rem:
    return element.isFloat() ? fmod(x, y) : divideIntegers(function, element, x, y);
  case Function::Pow:
    return element.isFloat() ? floatPower(x, y) : integerPower(element, x, y);
  case Function::Min:
  case Function::Max:
    return extremum(function, element, x, y);
  case Function::And:
    return x & y;
  case Function::Or:
    return x | y;
  case Function::Xor:
    return x ^ y;
  case Function::ShiftLeft:
  case Function::ShiftRight:
    return shift(function, element, x, y);
  case Function::Equal:
    return equal(x, y);
  case Function::Less:
    return isUnsigned(element) ? compareUnsigned(arith::CmpIPredicate::ult, x, y) : x < y;
  case Function::LessEqual:
    return isUnsigned(element) ? compareUnsigned(arith::CmpIPredicate::ule, x, y) : x <= y;
  default:
    throw InternalError(stringifyFunction(function).str() + " does not take two operands");
  }
}

} // namespace

Type registerType(Type element) {
  return element.isInteger() ? mlir::IntegerType::get(element.getContext(), element.getIntOrFloatBitWidth()) : element;
}

Value emitFunction(mlir::ImplicitLocOpBuilder &b, Function function, Type from, Type to, mlir::ValueRange operands) {
  if (function == Function::Select)
    return arith::SelectOp::create(b, operands[0], operands[1], operands[2]);
  if (operands.size() == 1)
    return unary(function, from, to, {&b, operands[0]}).value;
  return binary(function, from, {&b, operands[0]}, {&b, operands[1]}).value;
}

Value emitCombine(mlir::ImplicitLocOpBuilder &b, Combiner combiner, Type element, mlir::ValueRange pair) {
  return binary(functionOf(combiner, element), element, {&b, pair[0]}, {&b, pair[1]}).value;
}

Value emitIdentity(mlir::ImplicitLocOpBuilder &b, Combiner combiner, Type element) {
  bool extreme = combiner == Combiner::Min || combiner == Combiner::Max;
  int neutral = combiner == Combiner::Product ? 1 : 0;
  if (element.isFloat()) {
    double infinity = combiner == Combiner::Min ? INFINITY : -INFINITY;
    return arith::ConstantOp::create(b, b.getFloatAttr(element, extreme ? infinity : neutral));
  }
  APInt limit = combiner == Combiner::Min ? highestOf(element) : lowestOf(element);
  APInt identity = extreme ? limit : APInt(limit.getBitWidth(), neutral);
  return arith::ConstantOp::create(b, b.getIntegerAttr(registerType(element), identity));
}

} // namespace pliant::cpu
