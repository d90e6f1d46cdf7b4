// An operand of a product that is, behind any views, `(code - zero) * scale` with codes of a byte.
#pragma once

#include "compiler/analysis/Splat.h"
#include "compiler/ir/Builder.h"

namespace pliant {

class Dequantized {
public:
  /// An f32 operand has a scale, and an i32 one has none.
  static std::optional<Dequantized> match(Value operand);
  /// For `levels[code] * scale`, with codes of four bits.
  static std::optional<Dequantized> matchLevels(Value operand);

  /// Tensors of the codes' shape. Either may be null.
  Value zero, scale;
  /// Of ui8 or i8, before the views.
  Value codes;
  mlir::DenseF32ArrayAttr levels; ///< Null, except from `matchLevels`.

  /// The values that the codes can have.
  Range range() const;
  /// Applies the operand's views to a tensor of the codes' shape.
  Value viewed(GraphBuilder &b, Value tensor) const;

  /// A loop index and its extent.
  struct Axis {
    Dim index = 0, size = 1;
  };
  /// `zero` or `scale` at element `index` of the operand, as a matrix over two loop indices. It has size 1 along one
  /// that it does not vary with. Null if it varies with any other index, or not in even steps.
  Value table(GraphBuilder &b, Value parameter, ArrayRef<Dim> index, Axis rows, Axis columns) const;

private:
  Value operand;
};

/// A map of two tensors that broadcast from sizes of 1.
Value combine(GraphBuilder &b, graph::Function function, Value x, Value y);
/// Extends the last axes to these sizes, with zeros.
Value padTo(GraphBuilder &b, Value x, ArrayRef<Dim> last);

/// The least and the greatest element, if it is a constant, has elements, and none is a NaN.
std::optional<std::pair<double, double>> extremesOf(Value tensor);

} // namespace pliant
