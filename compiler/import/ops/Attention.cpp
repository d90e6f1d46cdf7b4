// Softmax attention, and what goes with it.
#include "compiler/import/ops/Heads.h"

namespace pliant::importer {
namespace {

Tensor headsOf(Node &node, size_t position, StringRef attribute) {
  Tensor x = node.floatInput(position).expectRank(3, 4);
  if (x.rank() == 3)
    return splitHeads(x, node.count(attribute));
  return node.integer(attribute, 0) == 0 ? x : x.conformAxis(1, node.count(attribute), "an input");
}

/// The scores in the type that the softmax is to be computed in, unless theirs is already more precise.
Tensor inSoftmaxPrecision(Node &node, Tensor scores) {
  bool isWide = node.dataType("softmax_precision", DataType::Float32) == DataType::Float64;
  return isWide ? scores.toFloat64() : scores;
}

/// An attribute of 0 is taken at its word, unlike that of `scoresOf`.
Tensor scaledScores(Node &node, Tensor queries, Tensor keys) {
  return node.has("scale") ? scaled(scoresOf(queries, keys, 1), node.real("scale")) : scoresOf(queries, keys, 0);
}

Visible visibleKeys(Node &node, Tensor scores, Dim past) {
  Visible visible;
  Tensor query = scores.positions(2) + past;
  if (std::optional<Tensor> given = node.optionalInput(6)) {
    if (node.optionalInput(4))
      refuse("has both a past and 'nonpad_kv_seqlen'");
    Tensor lengths = given->conform(scores.size(0), "the list of lengths").along(0, 4);
    query = query + lengths - scores.size(2);
    visible.upTo(lengths - 1);
  }
  int64_t left = node.integer("left_window_size", -1), right = node.integer("right_window_size", -1);
  if (std::min(left, right) < -1)
    refuse("has a window of size ", std::min(left, right));
  if (node.flag("is_causal"))
    right = 0;
  if (left >= 0)
    visible.from(query - min(left, kAnySize.most));
  if (right >= 0)
    visible.upTo(query + min(right, kAnySize.most));
  return visible;
}

/// What to add to the scores. From opset 24, a mask that is too short hides the keys past its end.
Tensor biasOf(Node &node, Tensor mask, Tensor scores) {
  Tensor bias =
      mask.element().isInteger(1) ? where(mask, scores.scalarLike(0), -kInfinity) : mask.cast(scores.element());
  bias = bias.expectRank(0, 4).unsqueeze(axisRange(0, 4 - bias.rank()));
  if (node.opset() >= 24 && mask.rank() > 0) {
    node.emitter().require(scores.size(3) - bias.size(3), "its mask ", mask.shape(), " is longer than its ",
                           scores.size(3), " keys");
    bias = bias.withLength(3, scores.size(3), -kInfinity);
  }
  bias.expand(scores.shape()); // For its checks.
  return bias;
}

/// Which queries attend no key at all. This shares no value with the scores, so that nothing of their size is stored.
Tensor attendsNothing(const Visible &visible, std::optional<Tensor> bias, Tensor scores) {
  Dim lastKey = scores.size(3) - 1;
  Tensor first = visible.first ? maximum(*visible.first, 0) : scalarOf(scores.emitter(), 0);
  Tensor last = visible.last ? minimum(*visible.last, lastKey) : scalarOf(scores.emitter(), lastKey);
  if (!bias)
    return less(last, first);
  Tensor key = scores.positions(3);
  return equal(where(less(key, first) | less(last, key), -kInfinity, *bias).reduce(Combiner::Max, 3), -kInfinity);
}

Outputs attention(Node &node) {
  std::optional<Tensor> pastKeys = node.optionalInput(4), pastValues = node.optionalInput(5),
                        mask = node.optionalInput(3);
  if (pastKeys.has_value() != pastValues.has_value())
    refuse("needs past keys and past values together");
  Tensor queries = headsOf(node, 0, "q_num_heads"), keys = afterCache(pastKeys, headsOf(node, 1, "kv_num_heads")),
         values = afterCache(pastValues, headsOf(node, 2, "kv_num_heads"));
  Tensor products = scaledScores(node, queries, keys), capped = softcapped(products, node.real("softcap", 0));
  Visible visible = visibleKeys(node, products, pastKeys ? pastKeys->size(2) : 0);
  std::optional<Tensor> bias = mask ? std::optional(biasOf(node, *mask, products)) : std::nullopt;
  Tensor scores = visible.hideRest(bias ? capped + *bias : capped);
  Tensor weights = softmax(inSoftmaxPrecision(node, scores), 3).cast(scores.element()),
         y = weigh(weights, values).cast(scores.element());
  if (bias || visible.first || node.optionalInput(6)) {
    Tensor idle = attendsNothing(visible, bias, scores);
    y = where(idle, 0, y);
    weights = where(idle, 0, weights);
  }
  Tensors stages{products, capped, scores, weights};
  int64_t stage = node.integerWithin("qk_matmul_output_mode", 0, std::ssize(stages) - 1, 0);
  return {node.input(0).rank() == 3 ? mergeHeads(y) : y, keys, values.labelled(node.input(2).dataType()),
          stages[stage]};
}

Tensor flexAttention(Node &node) {
  auto modified = [&](StringRef graph, Tensor x) {
    if (!node.has(graph))
      return x;
    SmallVector<Datum> results = node.call(graph, Datum(x));
    if (results.size() != 1)
      refuse("its '", graph, "' must have one output");
    return tensorOf(results[0], graph).expectElementOf(x).conform(x.shape(), "a modified tensor");
  };
  Tensor scores = inSoftmaxPrecision(node, scaledScores(node, node.input(0), node.input(1)));
  return weigh(modified("prob_mod", softmax(modified("score_mod", scores), 3)), node.input(2));
}

Tensor rotaryEmbedding(Node &node) {
  Tensor x = headsOf(node, 0, "num_heads");
  Dim turned = node.integer("rotary_embedding_dim", 0) == 0 ? x.size(3) : node.count("rotary_embedding_dim");
  node.emitter().require(-mod(turned, 2), "cannot make pairs of ", turned, " elements");
  auto angles = [&](size_t position) {
    Tensor table = node.input(position);
    if (std::optional<Tensor> ids = node.optionalInput(3))
      table = table.take(*ids, 0);
    return table.conformAxis(-1, floorDiv(turned, 2), "a table of angles");
  };
  Tensor y = rotate(x, angles(1), angles(2), node.flag("interleaved"));
  return node.input(0).rank() == 3 ? mergeHeads(y).conform(node.input(0).shape(), "the result") : y;
}

const Family kFamily{
    {"Attention", attention},
    {"RotaryEmbedding", rotaryEmbedding},
    {"ai.onnx.preview.FlexAttention", flexAttention},
};

} // namespace
} // namespace pliant::importer
