// Losses for classification.
#include "compiler/import/ops/Operators.h"

namespace pliant::importer {
namespace {

Tensor lossOf(Node &node, Tensor logits) {
  logits.expectRankAtLeast(2);
  Shape shape = joined(logits.size(0), logits.shape().drop_front(2));
  Tensor labels = node.input(1).expectIntegers().conform(shape, "the tensor of labels").toInt64();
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
  Tensor logits = logSoftmax(node.floatInput(0), 1);
  return {lossOf(node, logits), logits};
}

const Family kFamily{
    {"NegativeLogLikelihoodLoss", [](Node &node) { return lossOf(node, node.floatInput(0)); }},
    {"SoftmaxCrossEntropyLoss", softmaxCrossEntropy},
};

} // namespace
} // namespace pliant::importer
