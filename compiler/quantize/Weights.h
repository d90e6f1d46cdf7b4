#pragma once

#include "compiler/quantize/Layers.h"
#include "compiler/quantize/Usage.h"

namespace pliant::quantize {

/// How a layer's weights and inputs become integers.
enum class Form : uint8_t {
  Float,
  /// The weights of each output share a scale, and so does each row of the input. Both are rotated first, as
  /// `graph.encode` says. It is a byte product.
  Rows,
  /// Each block of either has a scale of its own. The weights have 8 or 4 bits, and the input 8.
  Blocks8,
  Blocks4,
  /// As Blocks8, for a table that is only gathered from.
  Table,
  /// As Blocks8 but rotated, for an output layer and any table that is tied to it. Plain matmuls rotate its input, and
  /// turn the rows that are gathered back.
  Vocabulary,
  /// A convolution as a byte product, with a scale for each output channel. Its input has one for each pixel or
  /// image or, if there are samples, one for all.
  Filter,
};

/// A layer's weights in one form. Each row is one output's, and may have been padded with zeros.
struct Weights {
  Form form = Form::Float;
  mlir::DenseElementsAttr codes;  ///< [outputs, bytes]
  mlir::DenseElementsAttr scales; ///< [outputs, blocks]
  /// [outputs]. For Rows, what the zero point of the input adds to each sum. For a Filter with samples, what rounding
  /// takes from the mean of each output. Otherwise null.
  mlir::DenseElementsAttr offsets;
  /// If not null, what each channel of the input is multiplied by first. Its weights have been divided by that.
  mlir::DenseElementsAttr factors;
  int64_t depth = 0, block = 0, rotation = 1;
  double error = 0; ///< The norm of the errors over that of the weights.
};

/// The form is Float if a weight is not finite. `words` is as for `roundWhole`.
Weights roundWeights(const Layer &layer, Form form, const Usage &usage, int64_t words);

} // namespace pliant::quantize
