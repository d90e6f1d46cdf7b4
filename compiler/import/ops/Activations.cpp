// Activation functions.
#include "compiler/import/ops/Operators.h"

namespace pliant::importer {
namespace {

Tensor floats(Node &node) { return node.floatInput(0); }

Tensor geluOf(Node &node) { return gelu(floats(node), node.choice("approximate", {"none", "tanh"}) == "none"); }

Tensor swish(Node &node) { return floats(node) * sigmoid(scaled(floats(node), node.real("alpha", 1))); }

template <Tensor (*Gate)(Node &)>
Tensor gated(Node &node) {
  Tensor gate = Gate(node);
  return gate * node.input(1).conform(gate.shape(), "the second input");
}

Tensor celu(Node &node) {
  Tensor x = floats(node);
  double alpha = node.real("alpha", 1);
  return maximum(x, 0) + minimum(alpha * (exp(x / alpha) - 1), 0);
}

Tensor selu(Node &node) { return elu(floats(node), node.real("alpha", 1.6732632F)) * node.real("gamma", 1.050701F); }

Tensor shrink(Node &node) {
  Tensor given = node.input(0).expectNumbers();
  Tensor x = given.element().isFloat() ? given : given.toFloat64();
  double threshold = node.real("lambd", 0.5), bias = node.real("bias", 0);
  return where(less(x, -threshold), x + bias, where(less(threshold, x), x - bias, 0)).cast(given.element());
}

Outputs dropout(Node &node) {
  Tensor x = node.input(0);
  node.ignore({"ratio", "seed"});
  std::optional<Tensor> ratio = node.optionalInput(1);
  if (std::optional<Tensor> training = node.optionalInput(2)) {
    Tensor drops = ratio ? *training & !equal(*ratio, 0) : training->expectBooleans();
    node.emitter().require(-drops.onlyElement(), "Pliant does not support training mode");
  }
  Tensor kept = x.scalarLike(1);
  return {x, (node.opset() < 10 ? kept : kept.cast(node.emitter().getI1Type())).expand(x.shape())};
}

const Family kFamily{
    {"Celu", celu},
    {"Dropout", dropout},
    {"Elu", [](Node &node) { return elu(floats(node), node.real("alpha", 1)); }},
    {"GeGLU", gated<geluOf>},
    {"Gelu", geluOf},
    {"HardSigmoid",
     [](Node &node) { return hardSigmoid(floats(node), node.real("alpha", 0.2F), node.real("beta", 0.5)); }},
    {"HardSwish", [](Node &node) { return floats(node) * hardSigmoid(floats(node), 1.0 / 6, 0.5); }},
    {"LeakyRelu", [](Node &node) { return leaky(floats(node), node.real("alpha", 0.01F)); }},
    {"Mish", [](Node &node) { return floats(node) * tanh(softplus(floats(node))); }},
    {"PRelu", [](Node &node) { return leaky(node.input(0), node.input(1).expand(node.input(0).shape())); }},
    {"Relu", [](Node &node) { return maximum(node.input(0), 0); }},
    {"Selu", selu},
    {"Shrink", shrink},
    {"Sigmoid", [](Node &node) { return sigmoid(floats(node)); }},
    {"Softplus", [](Node &node) { return softplus(floats(node)); }},
    {"Softsign", [](Node &node) { return softsign(floats(node)); }},
    {"SwiGLU", gated<swish>},
    {"Swish", swish},
    {"ThresholdedRelu", [](Node &node) { return where(less(node.real("alpha", 1), floats(node)), floats(node), 0); }},
};

} // namespace
} // namespace pliant::importer
