#include "compiler/backend/cpu/emit/Formula.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace pliant::cpu::formula {
namespace {

namespace arith = mlir::arith;
using OnFloats = arith::CmpFPredicate;
using OnIntegers = arith::CmpIPredicate;

Lanes splat(Lanes like, mlir::TypedAttr scalar) {
  if (auto vector = dyn_cast<mlir::VectorType>(like.value.getType()))
    scalar = mlir::DenseElementsAttr::get(vector, mlir::Attribute(scalar));
  return {like.builder, arith::ConstantOp::create(*like.builder, scalar)};
}

template <typename FloatOp, typename IntegerOp>
Lanes arithmetic(Lanes a, Operand b) {
  return a.element().isFloat() ? a.apply<FloatOp>(b.beside(a)) : a.apply<IntegerOp>(b.beside(a));
}

Lanes compare(OnFloats onFloats, OnIntegers onIntegers, Lanes a, Operand b) {
  if (a.element().isFloat())
    return {a.builder, arith::CmpFOp::create(*a.builder, onFloats, a.value, b.beside(a).value)};
  return {a.builder, arith::CmpIOp::create(*a.builder, onIntegers, a.value, b.beside(a).value)};
}

SmallVector<Value> valuesOf(const State &state) {
  return llvm::map_to_vector(state, [](Lanes lanes) { return lanes.value; });
}

} // namespace

Type Lanes::typeWith(Type newElement) const {
  auto vector = dyn_cast<mlir::VectorType>(value.getType());
  return vector ? vector.clone(newElement) : newElement;
}

Lanes Lanes::constant(double number) const {
  if (element().isFloat())
    return splat(*this, builder->getFloatAttr(element(), number));
  return constant(llvm::APInt(64, static_cast<int64_t>(number), true).trunc(width()));
}

Lanes Lanes::constant(const llvm::APInt &bits) const { return splat(*this, builder->getIntegerAttr(element(), bits)); }

Lanes operator+(Lanes a, Operand b) { return arithmetic<arith::AddFOp, arith::AddIOp>(a, b); }
Lanes operator-(Lanes a, Operand b) { return arithmetic<arith::SubFOp, arith::SubIOp>(a, b); }
Lanes operator*(Lanes a, Operand b) { return arithmetic<arith::MulFOp, arith::MulIOp>(a, b); }
Lanes operator/(Lanes a, Operand b) { return arithmetic<arith::DivFOp, arith::DivSIOp>(a, b); }
Lanes operator-(Lanes a) { return a.element().isFloat() ? a.apply<arith::NegFOp>() : a.constant(0) - a; }

Lanes operator&(Lanes a, Operand b) { return a.apply<arith::AndIOp>(b.beside(a)); }
Lanes operator|(Lanes a, Operand b) { return a.apply<arith::OrIOp>(b.beside(a)); }
Lanes operator^(Lanes a, Operand b) { return a.apply<arith::XOrIOp>(b.beside(a)); }
Lanes operator<<(Lanes a, unsigned count) { return a.apply<arith::ShLIOp>(a.constant(count)); }
Lanes operator>>(Lanes a, unsigned count) { return a.apply<arith::ShRUIOp>(a.constant(count)); }

Lanes operator<(Lanes a, Operand b) { return compare(OnFloats::OLT, OnIntegers::slt, a, b); }
Lanes operator<=(Lanes a, Operand b) { return compare(OnFloats::OLE, OnIntegers::sle, a, b); }
Lanes operator>(Lanes a, Operand b) { return compare(OnFloats::OGT, OnIntegers::sgt, a, b); }
Lanes operator>=(Lanes a, Operand b) { return compare(OnFloats::OGE, OnIntegers::sge, a, b); }
Lanes equal(Lanes a, Operand b) { return compare(OnFloats::OEQ, OnIntegers::eq, a, b); }
Lanes unequal(Lanes a, Operand b) { return compare(OnFloats::UNE, OnIntegers::ne, a, b); }
Lanes isNan(Lanes a) { return unequal(a, a); }

Lanes select(Lanes condition, Lanes ifTrue, Operand ifFalse) {
  return condition.apply<arith::SelectOp>(ifTrue, ifFalse.beside(ifTrue));
}

Lanes fma(Lanes a, Operand b, Operand c) { return a.apply<mlir::math::FmaOp>(b.beside(a), c.beside(a)); }
Lanes abs(Lanes a) { return a.element().isFloat() ? a.apply<mlir::math::AbsFOp>() : a.apply<arith::MaxSIOp>(-a); }

Lanes atMost(Lanes a, Operand limit) {
  Lanes bound = limit.beside(a);
  return select(bound < a, bound, a);
}

Lanes atLeast(Lanes a, Operand limit) {
  Lanes bound = limit.beside(a);
  return select(bound > a, bound, a);
}

State repeatWhile(const State &initial, llvm::function_ref<Lanes(const State &)> unfinished,
                  llvm::function_ref<State(const State &)> step) {
  mlir::ImplicitLocOpBuilder &b = *initial.front().builder;
  auto stateOf = [&](mlir::ValueRange values) {
    return llvm::map_to_vector(values, [&](Value value) { return Lanes{&b, value}; });
  };
  // The builder that each region is given is `b` itself.
  auto test = [&](mlir::OpBuilder &, Location, mlir::ValueRange values) {
    Value more = unfinished(stateOf(values)).value;
    if (isa<mlir::VectorType>(more.getType()))
      more = mlir::vector::ReductionOp::create(b, mlir::vector::CombiningKind::OR, more);
    mlir::scf::ConditionOp::create(b, more, values);
  };
  auto body = [&](mlir::OpBuilder &, Location, mlir::ValueRange values) {
    mlir::scf::YieldOp::create(b, valuesOf(step(stateOf(values))));
  };
  SmallVector<Value> values = valuesOf(initial);
  return stateOf(mlir::scf::WhileOp::create(b, mlir::ValueRange(values).getTypes(), values, test, body).getResults());
}

} // namespace pliant::cpu::formula
