// Makes `graph` ops, working out their types. It trusts its caller: sizes that must agree already do.
#pragma once

#include "compiler/ir/Graph.h"

namespace pliant {

/// A view that would change nothing returns its input.
class GraphBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  /// Builds just before `op`, and on its behalf.
  explicit GraphBuilder(Operation *op) : ImplicitLocOpBuilder(op->getLoc(), op) { actFor(op); }

  /// What is made from now on has the location and the pin of `op`.
  void actFor(Operation *op);
  /// Gives those to an op with one result that was made in another way.
  Value adopt(Operation *op);

  Value constant(mlir::DenseElementsAttr value);
  /// `value` in every element: a scalar constant, broadcast.
  Value full(Type element, ArrayRef<Dim> shape, double value);
  Value dims(Type element, ArrayRef<int64_t> shape, ArrayRef<Dim> values);
  Value iota(Type element, ArrayRef<Dim> shape, int64_t axis);

  Value map(graph::Function function, mlir::ValueRange inputs);
  Value convert(Value input, Type element);

  Value reshape(Value input, ArrayRef<Dim> shape);
  Value transpose(Value input, ArrayRef<int64_t> permutation);
  /// Adds leading axes as needed.
  Value broadcast(Value input, ArrayRef<Dim> shape);
  /// Steps are 1 if none are given. With starts of 0, this also renames sizes that a check has shown to be equal.
  Value slice(Value input, ArrayRef<Dim> starts, ArrayRef<Dim> shape, ArrayRef<Dim> steps = {});
  Value pad(Value input, Value fill, ArrayRef<Dim> low, ArrayRef<Dim> shape);
  Value concat(mlir::ValueRange inputs, int64_t axis);

  Value reduce(graph::Combiner combiner, Value input, ArrayRef<int64_t> axes);
  Value matmul(Value lhs, Value rhs, graph::EncodingAttr lhsAs = {});

  /// Any op that has one result, from that result's element type and shape and then the op's own arguments.
  template <typename Op, typename... Arguments>
  Value make(Type element, ArrayRef<Dim> shape, Arguments &&...arguments) {
    return adopt(Op::create(*this, graph::TensorType::get(element, shape), std::forward<Arguments>(arguments)...));
  }

private:
  mlir::Attribute pin;
};

template <typename T>
SmallVector<T> permute(ArrayRef<T> values, ArrayRef<int64_t> permutation) {
  SmallVector<T> permuted;
  for (int64_t source : permutation)
    permuted.push_back(values[source]);
  return permuted;
}

SmallVector<int64_t> invertPermutation(ArrayRef<int64_t> permutation);

} // namespace pliant
