// The parts that quantised operators are made of.
#pragma once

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

std::optional<Tensor> optionalScalar(Node &node, size_t position);
/// The attribute 'block_size' of ONNX Runtime's operators on packed weights.
int64_t blockSize(Node &node, std::optional<int64_t> byDefault = std::nullopt);
/// The first `count` fields of `bits` bits in each row of uint8, the lowest bits first. `what` names the bytes.
Tensor fieldsOf(Tensor bytes, int64_t bits, Dim count, StringRef what);
/// The reverse, for fields of four bits.
Tensor packNibbles(Tensor fields);
/// Whether the node's 'accuracy_level' lets its input be rounded to int8.
bool asksForInt8(Node &node);
/// Lets the matmul behind `product` round each run of `block` elements of its left operand to int8.
void allowRounding(Tensor product, int64_t block);

} // namespace pliant::importer
