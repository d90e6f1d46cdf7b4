// What the operators of `ai.onnx.ml` share. Where ONNX is vague about them, they do what ONNX Runtime does.
#pragma once

#include "compiler/import/Storage.h"
#include "compiler/import/ops/Operators.h"

namespace pliant::importer {

/// A constant vector. `element` must be laid out as T is.
template <typename T>
Tensor tableOf(Emitter &emitter, Type element, ArrayRef<T> values) {
  StringRef bytes(reinterpret_cast<const char *>(values.data()), values.size() * sizeof(T));
  return {emitter, denseConstant(emitter, element, std::ssize(values), bytes)};
}
inline Tensor tableOf(Emitter &emitter, ArrayRef<int64_t> values) {
  return tableOf(emitter, emitter.getI64Type(), values);
}

/// Converters leave a list out or write an empty one, as they please.
std::vector<float> floatsOrNone(Node &node, StringRef attribute);
/// Refuses a list whose length is not `wanted`, which is the number of `what`.
void expectLength(StringRef attribute, size_t length, int64_t wanted, StringRef what);
/// A list of floats as a matrix with so many rows.
Tensor matrixOf(Node &node, StringRef attribute, int64_t rows);

/// [rows, features], of which a vector is one row.
Tensor asRows(Tensor x);
inline Tensor asFloat32(Tensor x) { return x.expectNumbers().cast(x.emitter().getF32Type()); }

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
