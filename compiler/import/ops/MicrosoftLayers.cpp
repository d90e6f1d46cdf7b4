// The fused layers that ONNX Runtime's optimisers write.
#include "compiler/import/ops/Bias.h"
#include "compiler/import/ops/Operators.h"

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
  Tensor x = node.input(0).expectFloats();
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
  Tensor x = node.input(0).expectFloats(), scale = node.input(1);
  node.ignore({"stash_type"});
  Tensor y = overRootMeanSquare(x, axisRange(normalizeAxis(node.integer("axis", -1), x.rank()), x.rank()),
                                node.real("epsilon", 1e-5F));
  return (y.cast(scale.element()) * scale.expand(x.shape())).labelled(scale.dataType());
}

Outputs embedLayerNormalization(Node &node) {
  Tensor ids = node.input(0).expectRank(2, 2);
  auto embedded = [&](size_t table, Tensor which) {
    return node.input(table).expectRank(2, 2).take(which.expand(ids.shape()), 0);
  };
  Tensor sum = embedded(2, ids) + embedded(3, node.optionalInput(8).value_or(ids.positions(1)));
  if (std::optional<Tensor> segments = node.optionalInput(1))
    sum = sum + embedded(4, *segments);
  node.ignore({"mask_index_type"});
  Type i32 = node.emitter().getI32Type();
  Tensor mask = node.optionalInput(7).value_or(ids.scalarLike(0)).expand(ids.shape());
  return {plusOptional(node, scaledBy(node, standardized(node, sum), 5), 6), equal(mask, 1).cast(i32).sum(1).squeeze(1),
          sum};
}

Tensor fusedMatmul(Node &node) {
  auto operand = [&](size_t position, StringRef batch, StringRef matrix) {
    Tensor x = node.flag(batch) ? node.input(position).moveAxis(0, -2) : node.input(position);
    return node.flag(matrix) && x.rank() > 1 ? x.moveAxis(-1, -2) : x;
  };
  Tensor a = operand(0, "transBatchA", "transA"), b = operand(1, "transBatchB", "transB");
  return scaled(matmul(a, b), node.real("alpha", 1));
}

constexpr Operator kOperators[] = {
    {"SimplifiedLayerNormalization", simplifiedLayerNormalization},
    {"com.microsoft.BiasGelu", [](Node &node) { return gelu(plusOptional(node, node.input(0), 1), /*exact=*/true); }},
    {"com.microsoft.EmbedLayerNormalization", embedLayerNormalization},
    {"com.microsoft.FastGelu", [](Node &node) { return gelu(plusOptional(node, node.input(0), 1), /*exact=*/false); }},
    {"com.microsoft.FusedMatMul", fusedMatmul},
    {"com.microsoft.Gelu", [](Node &node) { return gelu(node.input(0), /*exact=*/true); }},
    {"com.microsoft.QuickGelu",
     [](Node &node) { return node.input(0) * sigmoid(scaled(node.input(0), node.real("alpha", 1.702F))); }},
    {"com.microsoft.SkipLayerNormalization", skipLayerNormalization},
    {"com.microsoft.SkipSimplifiedLayerNormalization", skipSimplifiedLayerNormalization},
};
const Family kFamily("MicrosoftLayers", kOperators);

} // namespace
} // namespace pliant::importer
