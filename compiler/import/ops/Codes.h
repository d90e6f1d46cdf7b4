// The parts that quantised operators are made of.
#pragma once

#include "compiler/import/Elementwise.h"
#include "compiler/import/Types.h"
#include "compiler/import/ops/Operators.h"

namespace pliant::importer {

/// Each element `block` times along an axis, cut to `length`.
Tensor repeatedAlong(Tensor x, int64_t axis, int64_t block, Dim length);
/// Rounds a quotient, adds the zero point, and saturates.
Tensor quantize(Tensor quotient, std::optional<Tensor> zero, DataType type,
                const Rounding &rounding = {.saturates = true});
/// Exactly: in int32, or in float32 if the elements are floats.
Tensor centred(Tensor x, std::optional<Tensor> zero);
/// The uint8 codes, the scale and the zero point that span its values and 0.
std::array<Tensor, 3> quantizeDynamically(Tensor x);
/// A vector holds a value for each row of a left operand.
Tensor forRows(Tensor parameter);
Tensor centredProduct(Tensor a, std::optional<Tensor> aZero, Tensor b, std::optional<Tensor> bZero);
/// The floats that a product's integer sums stand for.
Tensor scaledSums(Tensor sums, Tensor scale);
/// Quantises `x` dynamically, and multiplies it by quantised weights. Their scale and zero point may be by column.
Tensor dynamicProduct(Tensor x, Tensor weights, Tensor scale, std::optional<Tensor> zero);

} // namespace pliant::importer
