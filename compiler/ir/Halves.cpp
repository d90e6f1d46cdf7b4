#include "compiler/ir/Halves.h"

#include "compiler/ir/Splat.h"

namespace pliant {
namespace {

using graph::Function;

constexpr int kHalfBits = 16;

Value bitcast(GraphBuilder &b, Value x, Type element) {
  return b.make<graph::MapOp>(element, shapeOf(x), Function::Bitcast, mlir::ValueRange(x));
}

Value withNumber(GraphBuilder &b, Function function, Value x, double number) {
  return b.map(function, {x, b.full(elementOf(x), shapeOf(x), number)});
}

} // namespace

Type storedTypeOf(Operation *product) {
  auto stored = product->getAttrOfType<mlir::TypeAttr>(kStoredAsAttr);
  return stored ? stored.getValue() : nullptr;
}

Value narrowTo(GraphBuilder &b, Type half, Value floats) {
  Type narrow = b.getIntegerType(kHalfBits, false), wide = b.getIntegerType(32, false);
  if (half.isF16())
    return bitcast(b, b.convert(floats, half), narrow);
  Value bits = bitcast(b, floats, wide), upper = withNumber(b, Function::ShiftRight, bits, kHalfBits);
  if (findHalfBehind(floats) == half)
    return b.convert(upper, narrow);
  constexpr int kBelowHalf = 0x7FFF, kNan = 0x7FC0;
  Value bias = withNumber(b, Function::Add, withNumber(b, Function::And, upper, 1), kBelowHalf);
  Value rounded = b.convert(withNumber(b, Function::ShiftRight, b.map(Function::Add, {bits, bias}), kHalfBits), narrow);
  return b.map(Function::Select,
               {b.map(Function::Equal, {floats, floats}), rounded, b.full(narrow, shapeOf(floats), kNan)});
}

Value widenFrom(GraphBuilder &b, Type half, Value bits) {
  if (half.isF16())
    return b.convert(bitcast(b, bits, half), b.getF32Type());
  return bitcast(b, withNumber(b, Function::ShiftLeft, b.convert(bits, b.getIntegerType(32, false)), kHalfBits),
                 b.getF32Type());
}

Type findHalfBehind(Value floats) {
  floats = behindViews(floats);
  if (auto concat = floats.getDefiningOp<graph::ConcatOp>()) {
    auto halves = llvm::map_to_vector(concat.getInputs(), findHalfBehind);
    return llvm::all_equal(halves) ? halves.front() : nullptr;
  }
  if (Value source = operandOfMap(floats, Function::Cast, 0); source && elementOf(source).isF16())
    return elementOf(source);
  Value count = operandOfMap(operandOfMap(floats, Function::Bitcast, 0), Function::ShiftLeft, 1);
  auto splat = llvm::dyn_cast_if_present<mlir::IntegerAttr>(count ? splatOf(count) : nullptr);
  return splat && splat.getValue() == kHalfBits && elementOf(floats).isF32()
             ? mlir::BFloat16Type::get(floats.getContext())
             : nullptr;
}

} // namespace pliant
