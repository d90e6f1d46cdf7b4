// What the operators of `ai.onnx.ml` share. Where ONNX is vague about them, they do what ONNX Runtime does.
#pragma once

#include "compiler/import/Storage.h"
#include "compiler/import/ops/Operators.h"

namespace pliant::importer {

/// Refuses a list whose length is not `wanted`, which is the number of `what`.
void expectLength(StringRef attribute, size_t length, int64_t wanted, StringRef what);
/// A list of floats as a matrix with so many rows.
Tensor matrixOf(Node &node, StringRef attribute, int64_t rows);

/// [rows, features], of which a vector is one row.
Tensor asRows(Tensor x);
inline Tensor asFloat32(Tensor x) { return x.expectNumbers().toFloat32(); }

/// A classifier's labels, as a vector. Those that were text are numbers by now: see Labels.h.
Tensor classLabels(Node &node, StringRef attribute);
/// The position of each row's first greatest score, NaNs aside.
Tensor bestOf(Tensor scores);

/// In the order of TreeEnsemble's numbers for them.
enum class Transform : uint8_t { None, Softmax, Logistic, SoftmaxZero, Probit };
Transform transformOf(Node &node);
/// Along each row of scores.
Tensor transformed(Tensor scores, Transform transform);
/// By the node's own transform, as in ONNX Runtime: a single score is left as it is, except by Probit.
Tensor postTransformed(Node &node, Tensor scores);
/// The scores of two classes, from the column of the second's. The first's is its negation or, if it is a probability,
/// its complement. Of the transforms, only those that take each score by itself apply.
Tensor bothClasses(Tensor second, Transform transform, bool isProbability);

} // namespace pliant::importer
