// The fused layers that ONNX Runtime's optimisers and model builders write.
#include "compiler/import/ops/Codes.h"

namespace pliant::importer {
namespace {

Tensor scaledBy(Node &node, Tensor x, size_t position) {
  return x * node.input(position).conform(x.size(-1), "the scale");
}

Tensor overRootMeanSquare(Tensor x, ArrayRef<int64_t> axes, double epsilon) {
  return x * inverseRootMeanSquare(x, axes, epsilon);
}
Tensor standardized(Node &node, Tensor x) {
  return overRootMeanSquare(x - x.mean(-1), -1, node.real("epsilon", 1e-12F));
}

Tensor skipped(Node &node, size_t biasPosition) {
  Tensor x = node.floatInput(0);
  return plusOptional(node, x + node.input(1).expand(x.shape()), biasPosition);
}

Outputs skipLayerNormalization(Node &node) {
  Tensor sum = skipped(node, 4);
  return {plusOptional(node, scaledBy(node, standardized(node, sum), 2), 3), std::nullopt, std::nullopt, sum};
}

Outputs skipSimplifiedLayerNormalization(Node &node) {
  Tensor sum = skipped(node, 3);
  return {scaledBy(node, overRootMeanSquare(sum, -1, node.real("epsilon", 1e-12F)), 2), std::nullopt, std::nullopt,
          sum};
}

Tensor simplifiedLayerNormalization(Node &node) {
  Tensor x = node.floatInput(0), scale = node.input(1);
  node.ignore({"stash_type"});
  Tensor y = overRootMeanSquare(x, x.axesFrom(node.integer("axis", -1)), node.real("epsilon", 1e-5F));
  return (y.cast(scale.element()) * scale.expand(x.shape())).labelled(scale.dataType());
}

/// `read` gives the values of the input at a position, or of the given rows of it.
Outputs embedAndNormalize(Node &node, std::optional<Tensor> positions,
                          llvm::function_ref<Tensor(size_t, std::optional<Tensor>)> read) {
  Tensor ids = node.input(0).expectRank(2);
  auto embedded = [&](size_t table, Tensor which) {
    node.input(table).expectRank(2);
    return read(table, which.expand(ids.shape()));
  };
  Tensor sum = embedded(2, ids) + embedded(3, positions.value_or(ids.positions(1)));
  if (std::optional<Tensor> segments = node.optionalInput(1))
    sum = sum + embedded(4, *segments);
  Tensor y = standardized(node, sum) * read(5, std::nullopt).conform(sum.size(-1), "the scale");
  if (node.optionalInput(6))
    y = y + read(6, std::nullopt).conform(sum.size(-1), "a bias");
  Tensor mask = node.optionalInput(7).value_or(ids.scalarLike(0)).expand(ids.shape());
  return {y, equal(mask, 1).toInt32().sum(1).squeeze(1), sum};
}

Outputs embedLayerNormalization(Node &node) {
  node.ignore({"mask_index_type"});
  return embedAndNormalize(node, node.optionalInput(8), [&](size_t position, std::optional<Tensor> rows) {
    return rows ? node.input(position).take(*rows, 0) : node.input(position);
  });
}

/// After the mask come the scales of the five quantised inputs, and then their zero points.
Outputs quantizedEmbedLayerNormalization(Node &node) {
  return embedAndNormalize(node, std::nullopt, [&](size_t position, std::optional<Tensor> rows) {
    Tensor codes = node.input(position).expectIntegers(), scale = node.floatInput(position + 6).scalar();
    return centred(rows ? codes.take(*rows, 0) : codes, node.input(position + 11).scalar()).cast(scale.element()) *
           scale;
  });
}

Tensor gatedRootMeanSquareNorm(Node &node) {
  Tensor x = node.floatInput(0), scale = node.input(1).expectRank(1);
  Tensor gate = node.input(2).conform(x.shape(), "the gate");
  Tensor rows = x.splitAxis(-1, {floorDiv(x.size(-1), max(scale.size(0), 1)), scale.size(0)});
  Tensor y = (overRootMeanSquare(rows, -1, node.real("epsilon", 1e-5F)) * scale).reshape(x.shape());
  return y *
         (node.choice("activation", {"silu", "swish", "sigmoid"}) == "sigmoid" ? sigmoid(gate) : gate * sigmoid(gate));
}

Tensor gatedAdd(Node &node) {
  Tensor x = node.floatInput(0);
  return x + node.input(1).conform(x.shape(), "Y") * node.input(2).conform(x.shapeWith(-1, 1), "the gate");
}

Tensor scaledSilu(Node &node) {
  std::optional<Tensor> scale = optionalScalar(node, 1);
  double alpha = node.real("alpha", 1);
  Tensor x = scale ? node.floatInput(0) * *scale : scaled(node.floatInput(0), alpha);
  return x * sigmoid(x);
}

/// The first input as [..., branches, size]. With `num_branches`, it has those two axes as one.
Tensor inBranches(Node &node) {
  Tensor x = node.floatInput(0);
  if (node.integer("num_branches", 0) == 0)
    return x.expectRankAtLeast(2);
  return x.splitAxis(-1, {node.count("num_branches"), floorDiv(x.size(-1), node.count("num_branches"))});
}

/// A gate for each branch of `streams`, or for each element.
Tensor gatesFor(Tensor streams, Tensor gates) {
  if (gates.rank() == streams.rank())
    return gates.expand(streams.shape());
  Dim branches = streams.size(-2);
  return gates.splitAxis(-1, {branches, floorDiv(gates.size(-1), max(branches, 1))}).expand(streams.shape());
}

Tensor branchwiseNorm(Node &node) {
  Tensor x = inBranches(node), y = overRootMeanSquare(x, -1, node.real("epsilon", 1e-5F));
  if (std::optional<Tensor> scale = node.optionalInput(1))
    y = y * scale->reshape({floorDiv(scale->count(), max(x.size(-1), 1)), x.size(-1)}).expand(x.shape());
  return y.reshape(node.input(0).shape());
}

Tensor mixBefore(Node &node) {
  Tensor streams = inBranches(node);
  return scaled((streams * gatesFor(streams, node.input(1))).sum(-2).squeeze(-2), node.real("reduction_scale", 1));
}

Tensor mixAfter(Node &node) {
  Tensor streams = inBranches(node), mixed = streams;
  if (std::optional<Tensor> mix = node.optionalInput(3))
    mixed = matmul(mix->conform(streams.shapeWith(-1, streams.size(-2)), "stream_mix").moveAxis(-1, -2), streams);
  Tensor added = node.input(1).unsqueeze(-2).conform(streams.shapeWith(-2, 1), "block_output");
  return (mixed + gatesFor(streams, node.input(2)) * added).reshape(node.input(0).shape());
}

/// Keys and queries are [batch, positions, branches, size], and the branches share their values.
Outputs engramGate(Node &node) {
  Tensor keys = node.floatInput(0).expectRank(4);
  auto normalized = [&](Tensor x, size_t scale) {
    return overRootMeanSquare(x, 3, node.real("epsilon", 1e-5F)) *
           node.input(scale).conform(keys.shape().drop_front(2), "a scale");
  };
  Tensor score = (normalized(keys, 3) * normalized(node.input(1).conform(keys.shape(), "the query"), 4)).sum(3) /
                 sqrt(keys.scalarLike(0) + keys.size(3));
  Tensor y = sigmoid(sign(score) * sqrt(maximum(abs(score), 1e-6))) *
             node.input(2).unsqueeze(2).conform(keys.shapeWith(2, 1), "the value");
  return {y, node.optionalInput(5) ? std::optional(normalized(y, 5)) : std::nullopt};
}

const Family kFamily{
    {"SimplifiedLayerNormalization", simplifiedLayerNormalization},
    {"com.microsoft.BiasGelu", [](Node &node) { return gelu(plusOptional(node, node.input(0), 1), /*exact=*/true); }},
    {"com.microsoft.BranchwiseRMSNorm", branchwiseNorm},
    {"com.microsoft.EmbedLayerNormalization", embedLayerNormalization},
    {"com.microsoft.EngramGate", engramGate},
    {"com.microsoft.FastGelu", [](Node &node) { return gelu(plusOptional(node, node.input(0), 1), /*exact=*/false); }},
    {"com.microsoft.GatedAdd", gatedAdd},
    {"com.microsoft.GatedRMSNorm", gatedRootMeanSquareNorm},
    {"com.microsoft.Gelu", [](Node &node) { return gelu(node.input(0), /*exact=*/true); }},
    {"com.microsoft.HyperConnectionPostMix", mixAfter},
    {"com.microsoft.HyperConnectionPreMix", mixBefore},
    {"com.microsoft.QEmbedLayerNormalization", quantizedEmbedLayerNormalization},
    {"com.microsoft.QuickGelu",
     [](Node &node) { return node.input(0) * sigmoid(scaled(node.input(0), node.real("alpha", 1.702F))); }},
    {"com.microsoft.ScaledSiLU", scaledSilu},
    {"com.microsoft.SkipLayerNormalization", skipLayerNormalization},
    {"com.microsoft.SkipSimplifiedLayerNormalization", skipSimplifiedLayerNormalization},
};

} // namespace
} // namespace pliant::importer
