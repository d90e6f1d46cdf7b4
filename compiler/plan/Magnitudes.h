// What can be told, without running a model, about how large each of its floats is.
#pragma once

#include "compiler/ir/Source.h"

namespace pliant {

/// Later ones are less fit for 16 bits. A sum has the later magnitude of its terms.
enum class Magnitude : uint8_t {
  Modest,     ///< Small constants, truth values, sines and cosines.
  Activation, ///< What a product or a norm gives, and what keeps its scale. Networks are trained to keep that in range.
  Unknown,    ///< Inputs, positions, totals and residual streams.
  Extreme,    ///< Squares, exponentials and masks, and constants that f16 would turn into infinities or zeros.
};

class Magnitudes {
public:
  /// `function` holds no calls. `constants` are its values that are computed when compiling.
  Magnitudes(mlir::func::FuncOp function, const llvm::DenseSet<Value> &constants);

  Magnitude of(Value value);
  /// As an operand of a product, where a constant can be too small as well as too large.
  Magnitude ofFactor(Value value);
  bool isConstant(Value value) const;
  /// Whether it is a reduction, such as the variance of each row, or is computed from reductions and constants alone.
  bool isStatistic(Value value) const { return roles.lookup(value) != Role::Element; }
  /// Whether it divides by a sum of squares or of exponentials, or by the root of one, as a norm or a softmax does.
  bool normalizes(Operation *op) const { return norms.contains(op); }
  /// Whether it adds to something that a norm has read. Nothing keeps such a *residual stream* small, since only its
  /// direction matters to the layers, and that of T5 does outgrow f16.
  bool extendsStream(Operation *op) const { return streams.contains(op); }
  /// Whether a matmul, a convolution or an attention may take operands of 16 bits, as far as their sizes go.
  bool mayRound(Operation *product);
  bool readsActivation(Operation *product);

private:
  enum class Role : uint8_t { Element, Statistic, Reciprocal };

  Role findRole(Operation *op) const;
  Magnitude find(Operation *op);
  Magnitude ofMap(graph::MapOp map);
  Magnitude ofSum(graph::MapOp map);
  Magnitude ofExtremum(graph::MapOp map);
  Magnitude ofProduct(graph::MapOp map);
  Magnitude ofQuotient(graph::MapOp map);
  Magnitude ofChoice(graph::MapOp map);
  Magnitude ofContraction(Operation *op);
  Magnitude ofOperands(Operation *op);
  Magnitude noteNorm(graph::MapOp map, Value row);
  /// Whether a chain of maps computes it from `x` and modest constants.
  bool isCurveOf(Value value, Value x);
  /// The greatest absolute value in a constant of f32. A NaN counts as infinite.
  float peakOf(Value constant);

  const llvm::DenseSet<Value> &constants;
  llvm::DenseMap<Value, Magnitude> magnitudes;
  llvm::DenseMap<Value, Role> roles;
  llvm::DenseMap<Value, float> peaks;
  llvm::DenseSet<Value> normalized;
  llvm::DenseSet<Operation *> norms, streams;
};

/// A value that a loop or a branch passes on, and one of the values that it becomes.
struct Handover {
  Value from, to;
};
/// Those of the operands of a loop or a yield. Any other op has none.
SmallVector<Handover> handoversOf(Operation *op);

/// What a comparison holds against 0, as a ReLU and its relatives do. Null for any other value.
Value testedForSign(Value truth);

} // namespace pliant
