#include "compiler/ir/Builder.h"

#include "compiler/ir/Attributes.h"
#include "compiler/ir/Functions.h"

namespace pliant {

void GraphBuilder::actFor(Operation *op) {
  setLoc(op->getLoc());
  pin = op->getDiscardableAttr(kPinAttr);
}

Value GraphBuilder::adopt(Operation *op) {
  op->setLoc(getLoc());
  // Constants have no pin, so that equal ones are merged.
  if (pin && !isa<graph::ConstantOp>(op))
    op->setDiscardableAttr(kPinAttr, pin);
  else
    op->removeDiscardableAttr(kPinAttr);
  return op->getResult(0);
}

Value GraphBuilder::constant(mlir::DenseElementsAttr value) {
  return make<graph::ConstantOp>(value.getElementType(), Shape(value.getType().getShape()), value);
}

Value GraphBuilder::full(Type element, ArrayRef<Dim> shape, double value) {
  mlir::Attribute scalar = element.isFloat() ? mlir::Attribute(getFloatAttr(element, value))
                                             : getIntegerAttr(element, static_cast<int64_t>(value));
  return broadcast(constant(mlir::DenseElementsAttr::get(mlir::RankedTensorType::get({}, element), scalar)), shape);
}

Value GraphBuilder::dims(Type element, ArrayRef<int64_t> shape, ArrayRef<Dim> values) {
  return make<graph::DimsOp>(element, Shape(shape), values);
}

Value GraphBuilder::iota(Type element, ArrayRef<Dim> shape, int64_t axis) {
  return make<graph::IotaOp>(element, shape, axis);
}

Value GraphBuilder::map(graph::Function function, mlir::ValueRange inputs) {
  Type element = graph::isComparison(function) ? getI1Type() : elementOf(inputs.back());
  return make<graph::MapOp>(element, shapeOf(inputs[0]), function, inputs);
}

Value GraphBuilder::convert(Value input, Type element) {
  if (elementOf(input) == element)
    return input;
  return make<graph::MapOp>(element, shapeOf(input), graph::Function::Cast, mlir::ValueRange(input));
}

Value GraphBuilder::reshape(Value input, ArrayRef<Dim> shape) {
  if (auto earlier = input.getDefiningOp<graph::ReshapeOp>())
    input = earlier.getInput();
  return shapeOf(input) == shape ? input : make<graph::ReshapeOp>(elementOf(input), shape, input);
}

Value GraphBuilder::transpose(Value input, ArrayRef<int64_t> permutation) {
  if (auto earlier = input.getDefiningOp<graph::TransposeOp>())
    return transpose(earlier.getInput(), permute(earlier.getPermutation(), permutation));
  if (llvm::is_sorted(permutation))
    return input;
  return make<graph::TransposeOp>(elementOf(input), permute(shapeOf(input), permutation), input, permutation);
}

Value GraphBuilder::broadcast(Value input, ArrayRef<Dim> shape) {
  Shape aligned(shape.size() - rankOf(input), 1);
  llvm::append_range(aligned, shapeOf(input));
  input = reshape(input, aligned);
  return aligned == shape ? input : make<graph::BroadcastOp>(elementOf(input), shape, input);
}

Value GraphBuilder::slice(Value input, ArrayRef<Dim> starts, ArrayRef<Dim> shape, ArrayRef<Dim> steps) {
  Shape ones(shape.size(), 1);
  if (steps.empty())
    steps = ones;
  if (shapeOf(input) == shape && ones == steps && Shape(shape.size(), 0) == starts)
    return input;
  return make<graph::SliceOp>(elementOf(input), shape, input, starts, steps);
}

Value GraphBuilder::pad(Value input, Value fill, ArrayRef<Dim> low, ArrayRef<Dim> shape) {
  if (shapeOf(input) == shape && Shape(shape.size(), 0) == low)
    return input;
  return make<graph::PadOp>(elementOf(input), shape, input, fill, low);
}

Value GraphBuilder::concat(mlir::ValueRange inputs, int64_t axis) {
  if (inputs.size() == 1)
    return inputs[0];
  Shape shape(shapeOf(inputs[0]));
  for (Value input : inputs.drop_front())
    shape[axis] = shape[axis] + shapeOf(input)[axis];
  return make<graph::ConcatOp>(elementOf(inputs[0]), shape, inputs, axis);
}

Value GraphBuilder::reduce(graph::Combiner combiner, Value input, ArrayRef<int64_t> axes) {
  Shape shape(shapeOf(input));
  SmallVector<int64_t> longer;
  for (int64_t axis : llvm::seq(rankOf(input)))
    if (llvm::is_contained(axes, axis) && std::exchange(shape[axis], 1) != 1)
      longer.push_back(axis);
  return longer.empty() ? input : make<graph::ReduceOp>(elementOf(input), shape, combiner, input, longer);
}

Value GraphBuilder::matmul(Value lhs, Value rhs, graph::EncodingAttr lhsAs) {
  Shape shape(shapeOf(lhs));
  shape.back() = shapeOf(rhs).back();
  Type element = elementOf(lhs) == elementOf(rhs) ? elementOf(lhs) : getI32Type();
  return make<graph::MatmulOp>(element, shape, lhs, rhs, lhsAs, nullptr);
}

SmallVector<int64_t> invertPermutation(ArrayRef<int64_t> permutation) {
  SmallVector<int64_t> inverse(permutation.size());
  for (auto [target, source] : llvm::enumerate(permutation))
    inverse[source] = static_cast<int64_t>(target);
  return inverse;
}

} // namespace pliant
