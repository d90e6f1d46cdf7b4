#include "compiler/analysis/Bytes.h"

#include "compiler/analysis/Splat.h"
#include "compiler/analysis/Stencils.h"
#include "compiler/ir/Encoding.h"

namespace pliant {

using graph::Function;

/// The first operand, if `value` applies this function to it and a single number. Otherwise `value` itself.
static Value before(Function function, Value value) {
  graph::MapOp map = mapOf(value, function);
  return map && typeOf(behindViews(map.getInputs()[1])).getNumElements() == 1 ? map.getInputs()[0] : value;
}

bool isWidenedBytes(Value value) {
  Value centred = before(Function::Mul, value);
  if (Value whole = operandOfMap(centred, Function::Cast, 0); whole && elementOf(whole).isInteger(32))
    centred = whole;
  Value wide = before(Function::Sub, centred), codes = operandOfMap(wide, Function::Cast, 0);
  return codes && elementOf(codes).isInteger(8) && typeOf(wide).getElementBytes() > 1;
}

bool isByteStencil(Operation *op) {
  return llvm::isa_and_present<graph::ConvOp>(op) && Stencil::match(op) && isWidenedBytes(op->getOperand(0));
}

bool sumsCodes(Operation *op) { return isByteProduct(op) || isByteStencil(op); }

std::optional<NearestCodes> NearestCodes::match(Value codes) {
  Value x = operandOfMap(codes, Function::Cast, 0);
  // Steps back over a map, and gives the number that it applies. NaN if there is no such map.
  auto peel = [&](Function function) -> double {
    graph::MapOp map = mapOf(x, function);
    x = map ? map.getInputs()[0] : nullptr;
    if (auto integer = llvm::dyn_cast_if_present<mlir::IntegerAttr>(map ? splatOf(map.getInputs()[1]) : nullptr))
      return integer.getValue().signedRoundToDouble();
    return map ? floatSplatOf(map.getInputs()[1]).value_or(NAN) : NAN;
  };
  double zero = peel(Function::Add), lowest = elementOf(codes).isUnsignedInteger() ? 0 : INT8_MIN;
  x = operandOfMap(x, Function::Bitcast, 0);
  double addend = peel(Function::Add), most = peel(Function::Min), least = peel(Function::Max);
  bool fits = x && elementOf(x).isF32() && elementOf(codes).isInteger(8) && addend == kRoundingAddend &&
              std::abs(zero) <= UINT8_MAX && least + zero >= lowest && least <= most &&
              most + zero <= lowest + UINT8_MAX;
  return fits ? std::optional(NearestCodes{x, least, most, zero}) : std::nullopt;
}

} // namespace pliant
