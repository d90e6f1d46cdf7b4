// The Emitter's scopes, and how it turns Dims into arithmetic.
#include "compiler/backend/cpu/emit/Arithmetic.h"
#include "compiler/backend/cpu/emit/Emitter.h"
#include "compiler/support/Error.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace pliant::cpu {

namespace arith = mlir::arith;
using Predicate = arith::CmpIPredicate;

Emitter::Scope::Scope(Emitter &emitter) : emitter(emitter) {
  Lanes lanes = emitter.scopes.back().lanes;
  emitter.scopes.emplace_back().lanes = lanes;
}

Value Emitter::recall(const Element &element) const {
  for (const State &scope : llvm::reverse(scopes))
    if (auto found = scope.elements.find(element.tensor); found != scope.elements.end())
      for (const auto &[index, value] : found->second)
        if (index == element.index)
          return value;
  return {};
}

void Emitter::remember(const Element &element, Value value) {
  scopes.back().elements[element.tensor].emplace_back(element.index, value);
}

Value Emitter::lookup(Dim dim) const {
  for (const State &scope : llvm::reverse(scopes))
    if (auto found = scope.dims.find(dim); found != scope.dims.end())
      return found->second;
  return {};
}

Dim Emitter::nameIndex(Value value, Dim extent) {
  Dim index = Dim::index("j" + std::to_string(nextName++), extent);
  if (!index.constant())
    define(index, value);
  return index;
}

Value Emitter::constant(int64_t value) { return arith::ConstantIntOp::create(b, value, 64); }
Value Emitter::zero(Type element) { return arith::ConstantOp::create(b, b.getZeroAttr(registerType(element))); }

Value Emitter::splat(Value value) {
  return isVector(value) ? value
                         : mlir::vector::BroadcastOp::create(b, mlir::VectorType::get(width, value.getType()), value);
}

Values Emitter::alike(ValueRange values) {
  bool widen = llvm::any_of(values, isVector);
  return llvm::map_to_vector(values, [&](Value value) { return widen ? splat(value) : value; });
}

Value Emitter::foldLanes(Value vector, llvm::function_ref<Value(Value, Value)> combine) {
  for (int64_t half = width / 2; half > 0; half /= 2) {
    auto part = [&](int64_t from) {
      return mlir::vector::ShuffleOp::create(b, vector, vector, llvm::to_vector(llvm::seq(from, from + half)));
    };
    Value low = part(0), high = part(half);
    vector = combine(low, high);
  }
  return mlir::vector::ExtractOp::create(b, vector, 0);
}

/// Shuffles are cheapest within 128 bits, so pieces of that size change places first, and then each square of them is
/// transposed: a round interleaves vector i with vector i + piece/2, and log2(piece) rounds make a transpose.
Values Emitter::transposeSquare(Values vectors) {
  constexpr int64_t kPieceBits = 128;
  int64_t piece = std::min(width, kPieceBits / mlir::getElementTypeOrSelf(vectors[0]).getIntOrFloatBitWidth());
  auto shuffle = [&](int64_t first, int64_t second, auto source) -> Value {
    return mlir::vector::ShuffleOp::create(b, vectors[first], vectors[second],
                                           llvm::map_to_vector(llvm::seq(width), source));
  };
  for (int64_t size = width / 2; size >= piece; size /= 2)
    vectors = llvm::map_to_vector(llvm::seq(width), [&](int64_t row) {
      return shuffle(row & ~size, row | size,
                     [&](int64_t lane) { return (lane & ~size) + (row & size) + ((lane & size) != 0 ? width : 0); });
    });
  for (int64_t round = 1, half = piece / 2; round < piece; round *= 2)
    vectors = llvm::map_to_vector(llvm::seq(width), [&](int64_t row) {
      int64_t first = row / piece * piece + row % piece / 2;
      return shuffle(first, first + half, [&](int64_t lane) {
        return lane / piece * piece + row % 2 * half + lane % piece / 2 + lane % 2 * width;
      });
    });
  return vectors;
}

Value Emitter::select(Value condition, Value taken, Value otherwise) {
  if (!condition)
    return taken;
  if (isVector(condition))
    taken = splat(taken);
  Values choices = alike({taken, otherwise});
  return arith::SelectOp::create(b, condition, choices[0], choices[1]);
}

Dim Emitter::spreadOverLanes(Dim dim) const {
  const Lanes &lanes = scopes.back().lanes;
  return lanes.index.constant() ? dim : dim.substitute(lanes.index, lanes.spread);
}

bool Emitter::isUniform(ArrayRef<Dim> dims) {
  return llvm::all_of(dims, [&](Dim dim) {
    return llvm::none_of(spreadOverLanes(dim).leaves(),
                         [&](const Atom *leaf) { return isVector(evaluateSpread(Dim::of(leaf))); });
  });
}

Value Emitter::evaluate(Dim dim) { return evaluateSpread(spreadOverLanes(dim)); }

Value Emitter::evaluateSpread(Dim dim) {
  if (Value known = lookup(dim))
    return known;
  if (const Atom *atom = dim.atom())
    return scopes.back().dims[dim] = evaluateAtom(*atom);

  // Uniform parts are summed as scalars.
  Value sums[2];
  for (const Term &term : dim.terms()) {
    Value value = constant(term.coefficient);
    for (const Atom *factor : term.factors)
      value = arith::MulIOp::create(b, alike({value, evaluateSpread(Dim::of(factor))}));
    Value &sum = sums[isVector(value)];
    sum = sum ? arith::AddIOp::create(b, sum, value) : value;
  }
  Value total = sums[0] ? sums[0] : constant(0);
  if (sums[1])
    total = arith::AddIOp::create(b, splat(total), sums[1]);
  return scopes.back().dims[dim] = total;
}

Value Emitter::evaluateAtom(const Atom &atom) {
  if (atom.isLeaf())
    throw InternalError("a kernel uses '" + atom.name + "' where it has no value");
  Values operands = alike({evaluateSpread(atom.a), evaluateSpread(atom.b), constant(0), constant(1)});
  Value x = operands[0], y = operands[1], zero = operands[2], one = operands[3];
  auto holds = [&](Predicate predicate, Value p, Value q) { return arith::CmpIOp::create(b, predicate, p, q); };
  if (atom.kind == Atom::Kind::Min)
    return arith::MinSIOp::create(b, x, y);
  if (atom.kind == Atom::Kind::Max)
    return arith::MaxSIOp::create(b, x, y);
  if (atom.kind == Atom::Kind::Broadcast)
    return select(holds(Predicate::eq, x, one), y, x);

  bool quotient = atom.kind == Atom::Kind::FloorDiv;
  Value byZero = atom.b.range().least > 0 ? Value() : holds(Predicate::eq, y, zero);
  Value divisor = byZero ? select(byZero, one, y) : y, result;
  if (auto power = atom.b.constant(); power > 0 && llvm::isPowerOf2_64(*power)) {
    result = quotient ? Value(arith::ShRSIOp::create(b, alike({x, constant(llvm::Log2_64(*power))})))
                      : arith::AndIOp::create(b, alike({x, constant(*power - 1)}));
  } else if (provablyLessEqual(0, atom.a) && provablyLessEqual(0, atom.b)) {
    result = quotient ? Value(arith::DivUIOp::create(b, x, divisor)) : arith::RemUIOp::create(b, x, divisor);
  } else {
    Value floor = arith::FloorDivSIOp::create(b, x, divisor);
    result = quotient ? floor : arith::SubIOp::create(b, x, arith::MulIOp::create(b, floor, divisor));
  }
  return byZero ? select(byZero, zero, result) : result;
}

Value Emitter::isNonNegative(Dim dim) {
  if (provablyLessEqual(0, dim))
    return {};
  // The sign survives rounding down, which drops the lane where the boundary falls between two vectors.
  if (Dim whole = floorDiv(dim, width); !isUniform(dim) && isUniform(whole))
    dim = whole;
  Values sides = alike({evaluate(dim), constant(0)});
  return arith::CmpIOp::create(b, Predicate::sge, sides[0], sides[1]);
}

Value Emitter::both(Value a, Value c) { return a && c ? arith::AndIOp::create(b, alike({a, c})) : a ? a : c; }

Value Emitter::isInside(ArrayRef<Dim> index, ArrayRef<Dim> shape) {
  Value inside;
  for (auto [position, size] : llvm::zip_equal(index, shape)) {
    inside = both(inside, isNonNegative(position));
    inside = both(inside, isNonNegative(size - 1 - position));
  }
  return inside;
}

} // namespace pliant::cpu
