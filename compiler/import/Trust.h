// Where axes of one name are taken for equal although no operator requires it. Elsewhere, allowing them to differ costs
// a stride or a check. In these places it would take an attention's kernel apart, or hide a product's sizes.
#pragma once

#include "compiler/import/Tensor.h"

namespace pliant::importer {

/// Whether a matmul or a convolution lies anywhere before the tensor.
bool followsProduct(Tensor tensor);

/// The shape that the operands of an elementwise function broadcast to. A mask may repeat along the batch of an
/// attention's scores, but where the two batches have one name, the scores do not repeat along the mask's.
Shape shapeOfMap(ArrayRef<Tensor> operands);

/// Before a matmul with this left operand. If that is the softmax of scores, nothing in it repeats along queries or
/// keys that have one name.
void trustAttention(Tensor weights);

/// The batch that a matmul's operands broadcast to. An attention's weights lead its values as its scores lead its mask,
/// and the batches of many layers' caches are one.
Shape batchOfMatmul(Tensor lhs, Tensor rhs);

/// Before a product's result is reshaped by another input's sizes: if the names say that `shape` fits, it does.
void trustReshape(Tensor tensor, ArrayRef<Dim> shape);

/// Before zero points are taken from codes. A product of bytes must know whether there is one for each row or column.
void trustZeroPoints(Tensor codes, Tensor zeros);

} // namespace pliant::importer
