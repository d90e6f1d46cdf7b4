// Losses for classification.
#include "compiler/import/ops/Operators.h"

namespace pliant::importer {
namespace {

Tensor lossOf(Node &node, Tensor logits) {
  Shape shape = logits.expectRank(2, kHighestRank).shapeWith(1, 1);
  shape.erase(shape.begin() + 1);
  Tensor labels =
      node.input(1).expectIntegers().conform(shape, "the tensor of labels").cast(node.emitter().getI64Type());
  Tensor ignored = node.has("ignore_index") ? equal(labels, Dim(node.integer("ignore_index"))) : less(labels, labels);
  labels = where(ignored, 0, labels).expectWithin(0, logits.size(1) - 1, "a label");
  std::optional<Tensor> table = node.optionalInput(2);
  Tensor weights = where(
      ignored, 0, table ? table->conform(logits.size(1), "the list of weights").take(labels, 0) : logits.scalarLike(1));
  Tensor losses = where(ignored, 0, -logits.takeAlong(labels.unsqueeze(1), 1).squeeze(1) * weights);
  StringRef reduction = node.choice("reduction", {"mean", "sum", "none"});
  auto total = [](Tensor x) { return x.flatten().sum(0).scalar(); };
  return reduction == "none" ? losses : reduction == "sum" ? total(losses) : total(losses) / total(weights);
}

Outputs softmaxCrossEntropy(Node &node) {
  Tensor logits = logSoftmax(node.input(0).expectFloats(), 1);
  return {lossOf(node, logits), logits};
}

constexpr Operator kOperators[] = {
    {"NegativeLogLikelihoodLoss", [](Node &node) { return lossOf(node, node.input(0).expectFloats()); }},
    {"SoftmaxCrossEntropyLoss", softmaxCrossEntropy},
};
const Family kFamily("Losses", kOperators);

} // namespace
} // namespace pliant::importer
