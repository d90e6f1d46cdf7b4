// Builds booleans and bounds from masks. Those have the shape of the scores, but repeat along most of its axes.
#pragma once

#include "compiler/analysis/Splat.h"
#include "compiler/optimize/Simplify.h"

namespace pliant {

/// Whether all the elements are other than 0, or none is, if that is known.
inline std::optional<bool> truthOf(Value value) {
  if (auto integer = llvm::dyn_cast_if_present<mlir::IntegerAttr>(splatOf(value)))
    return !integer.getValue().isZero();
  return floatSplatOf(value) ? std::optional(floatSplatOf(value) != 0.0) : std::nullopt;
}

class MaskBuilder : public GraphBuilder {
public:
  using GraphBuilder::GraphBuilder;

  /// A map that is computed only once along the axes on which all its inputs repeat.
  Value apply(graph::Function function, mlir::ValueRange inputs) {
    Value wide = map(function, inputs), narrow = narrowMap(*this, wide.getDefiningOp());
    return narrow ? narrow : wide;
  }
  /// Either operand may be null, and then the other is the result.
  Value combine(graph::Function function, Value x, Value y) { return x && y ? apply(function, {x, y}) : x ? x : y; }
  Value negated(Value x) { return apply(graph::Function::Xor, {x, full(elementOf(x), shapeOf(x), 1)}); }
  /// Whether each `x != 0` is `sense`.
  Value holds(Value x, bool sense) { return sense ? convert(x, getI1Type()) : negated(convert(x, getI1Type())); }
  /// This holds for a NaN, which must reach the result.
  Value exceeds(Value x, double limit) {
    return negated(map(graph::Function::LessEqual, {x, full(elementOf(x), shapeOf(x), limit)}));
  }
  /// `number`, with the type of `other`.
  Value like(Value other, Dim number) { return broadcast(dims(elementOf(other), {}, number), shapeOf(other)); }

  /// A copy of `view` that reads `input` and gives `shape`.
  Value viewOf(Operation *view, Value input, ArrayRef<Dim> shape) {
    Operation *copy = clone(*view);
    copy->setOperand(0, input);
    copy->getResult(0).setType(graph::TensorType::get(elementOf(input), shape));
    return adopt(copy);
  }

  /// The op behind `value`. A graph may share its values so often that a walk of it would not end, so after many steps
  /// this gives null.
  Operation *lookInto(Value value) { return --steps < 0 ? nullptr : value.getDefiningOp(); }

private:
  int64_t steps = 256;
};

/// If `x` compares a choice between two numbers with a limit that lies between them: the choice's condition, and what
/// `x` is where that holds.
inline std::optional<std::pair<Value, bool>> conditionBehind(Value x) {
  graph::MapOp choice = mapOf(operandOfMap(x, graph::Function::LessEqual, 0), graph::Function::Select);
  if (!choice)
    return std::nullopt;
  std::optional<double> limit = floatSplatOf(operandOfMap(x, graph::Function::LessEqual, 1)),
                        taken = floatSplatOf(choice.getInputs()[1]), other = floatSplatOf(choice.getInputs()[2]);
  if (!limit || !taken || !other || (taken <= limit) == (other <= limit))
    return std::nullopt;
  return std::pair(choice.getInputs()[0], taken <= limit);
}

} // namespace pliant
