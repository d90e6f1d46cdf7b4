#include "compiler/import/ops/Classical.h"

#include <numbers>

namespace pliant::importer {
namespace {

/// The normal distribution's quantile, by Winitzki's formula for the inverse of erf. That is good to only three digits,
/// but it is ONNX Runtime's.
Tensor probit(Tensor probability) {
  constexpr double kA = 0.147;
  Tensor x = 2 * probability - 1, logarithm = log((1 - x) * (1 + x));
  Tensor middle = 2 / (std::numbers::pi * kA) + 0.5 * logarithm;
  Tensor magnitude = std::numbers::sqrt2 * sqrt(sqrt(middle * middle - logarithm * (1 / kA)) - middle);
  return where(less(x, 0), -magnitude, magnitude);
}

/// Scores of 0 take no part, and stay 0.
Tensor softmaxOfNonZeros(Tensor scores) {
  constexpr double kZero = 1e-7;
  Tensor powers = where(lessEqual(abs(scores), kZero), 0, exp(scores - scores.reduce(Combiner::Max, 1)));
  return powers / powers.sum(1);
}

} // namespace

void expectLength(StringRef attribute, size_t length, int64_t wanted, StringRef what) {
  if (std::cmp_not_equal(length, wanted))
    refuse("its attribute '", attribute, "' has ", static_cast<int64_t>(length), " entries, but the number of ", what,
           " is ", wanted);
}

Tensor matrixOf(Node &node, StringRef attribute, int64_t rows) {
  Tensor list = node.reals(attribute);
  if (list.count() == 0 || mod(list.count(), rows) != 0)
    refuse("its attribute '", attribute, "' has ", list.count(), " entries, which do not make ", rows, " equal rows");
  return list.reshape({rows, floorDiv(list.count(), rows)});
}

Tensor asRows(Tensor x) { return x.expectRank(1, 2).rank() == 1 ? x.unsqueeze(0) : x; }

Tensor classLabels(Node &node, StringRef attribute) {
  Axes labels = node.integers(attribute, Axes());
  if (labels.empty())
    refuse("has no class labels");
  return tableOf(node.emitter(), labels);
}

Tensor bestOf(Tensor scores) {
  Tensor ordered = scores.element().isFloat() ? where(isNan(scores), -kInfinity, scores) : scores;
  return where(equal(ordered, ordered.reduce(Combiner::Max, 1)), scores.positions(1), scores.size(1) - 1)
      .reduce(Combiner::Min, 1)
      .squeeze(1);
}

Transform transformOf(Node &node) {
  const std::array<StringRef, 5> names{"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"};
  return static_cast<Transform>(llvm::find(names, node.choice("post_transform", names)) - names.begin());
}

Tensor transformed(Tensor scores, Transform transform) {
  if (transform == Transform::Probit)
    return probit(scores);
  if (transform == Transform::None)
    return scores;
  if (transform == Transform::Logistic)
    return sigmoid(scores);
  return transform == Transform::Softmax ? softmax(scores, 1) : softmaxOfNonZeros(scores);
}

Tensor postTransformed(Node &node, Tensor scores) {
  Transform transform = transformOf(node);
  return scores.size(1) == 1 && transform != Transform::Probit ? scores : transformed(scores, transform);
}

Tensor bothClasses(Tensor second, Transform transform, bool isProbability) {
  if (transform == Transform::Logistic)
    return sigmoid(concat({-second, second}, 1));
  if (transform == Transform::Probit)
    return probit(concat({1 - second, second}, 1));
  return concat({isProbability ? 1 - second : -second, second}, 1);
}

} // namespace pliant::importer
