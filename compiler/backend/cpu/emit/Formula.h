// Lets the elementwise functions read as formulas: a value that knows its builder, with operators that emit ops.
#pragma once

#include "compiler/ir/Graph.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

namespace pliant::cpu::formula {

/// A scalar or a 1-D vector. Integers count as signed.
struct Lanes {
  mlir::ImplicitLocOpBuilder *builder;
  Value value;

  Type element() const { return mlir::getElementTypeOrSelf(value); }
  unsigned width() const { return element().getIntOrFloatBitWidth(); }
  /// The type of this form that has other elements.
  Type typeWith(Type newElement) const;
  /// A constant of this type.
  Lanes constant(double number) const;
  Lanes constant(const llvm::APInt &bits) const;

  /// `Op(value, others...)`
  template <typename Op, typename... Others>
  Lanes apply(Others... others) const {
    return {builder, Op::create(*builder, value, others.value...)};
  }
  template <typename Op>
  Lanes convert(Type newElement) const {
    return {builder, Op::create(*builder, typeWith(newElement), value)};
  }
  Lanes bits() const { return convert<mlir::arith::BitcastOp>(builder->getIntegerType(width())); }
};

/// Lanes, or a number that takes the type of the operand beside it.
class Operand {
public:
  Operand(Lanes lanes) : lanes(lanes) {}     // NOLINT(google-explicit-constructor)
  Operand(double number) : number(number) {} // NOLINT(google-explicit-constructor)
  Lanes beside(Lanes other) const { return lanes ? *lanes : other.constant(number); }

private:
  std::optional<Lanes> lanes;
  double number = 0;
};

Lanes operator+(Lanes a, Operand b);
Lanes operator-(Lanes a, Operand b);
Lanes operator*(Lanes a, Operand b);
Lanes operator/(Lanes a, Operand b);
Lanes operator-(Lanes a);

Lanes operator&(Lanes a, Operand b);
Lanes operator|(Lanes a, Operand b);
Lanes operator^(Lanes a, Operand b);
Lanes operator<<(Lanes a, unsigned count);
/// Shifts zeros in.
Lanes operator>>(Lanes a, unsigned count);

/// Only `unequal` holds for a NaN.
Lanes operator<(Lanes a, Operand b);
Lanes operator<=(Lanes a, Operand b);
Lanes operator>(Lanes a, Operand b);
Lanes operator>=(Lanes a, Operand b);
Lanes equal(Lanes a, Operand b);
Lanes unequal(Lanes a, Operand b);
Lanes isNan(Lanes a);

Lanes select(Lanes condition, Lanes ifTrue, Operand ifFalse);
/// `a*b + c`, rounded once.
Lanes fma(Lanes a, Operand b, Operand c);
Lanes abs(Lanes a);
/// Each is one instruction on x86, and gives `a` if either float is a NaN.
Lanes atMost(Lanes a, Operand limit);
Lanes atLeast(Lanes a, Operand limit);

using State = SmallVector<Lanes>;
/// Applies `step` to all lanes for as long as `unfinished` holds in any, so it must leave finished lanes as they are.
State repeatWhile(const State &initial, llvm::function_ref<Lanes(const State &)> unfinished,
                  llvm::function_ref<State(const State &)> step);

} // namespace pliant::cpu::formula
