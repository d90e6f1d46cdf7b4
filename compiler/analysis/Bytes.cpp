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

} // namespace pliant
