// The convolutions and products into which ONNX Runtime's optimiser folds what follows them.
#include "compiler/import/ops/Operators.h"

namespace pliant::importer {
namespace {

/// The node's `activation`. `parameter` gives the first, the second or the third of its parameters.
Tensor activate(Node &node, Tensor x, llvm::function_ref<double(size_t)> parameter) {
  if (!node.has("activation"))
    return x;
  using Activation = std::pair<StringRef, std::function<Tensor()>>;
  const Activation all[] = {
      {"Clip", [&] { return clamp(x, parameter(0), parameter(1)); }},
      {"Elu", [&] { return elu(x, parameter(0)); }},
      {"HardSigmoid", [&] { return hardSigmoid(x, parameter(0), parameter(1)); }},
      {"HardSwish", [&] { return x * hardSigmoid(x, 1.0 / 6, 0.5); }},
      {"LeakyRelu", [&] { return leaky(x, parameter(0)); }},
      {"ParametricSoftplus", [&] { return softplus(x * parameter(1)) * parameter(0); }},
      {"Relu", [&] { return maximum(x, 0); }},
      {"ScaledTanh", [&] { return tanh(x * parameter(1)) * parameter(0); }},
      {"Selu", [&] { return elu(x, parameter(0)) * parameter(2); }},
      {"Sigmoid", [&] { return sigmoid(x); }},
      {"Softplus", [&] { return softplus(x); }},
      {"Softsign", [&] { return softsign(x); }},
      {"Tanh", [&] { return tanh(x); }},
      {"ThresholdedRelu", [&] { return where(less(parameter(0), x), x, 0); }},
  };
  StringRef name = node.choice("activation", llvm::to_vector(llvm::make_first_range(all)));
  return std::ranges::find(all, name, &Activation::first)->second();
}

Tensor fusedConvolution(Node &node) {
  Tensor y = asStandard(node, "Conv");
  if (std::optional<Tensor> added = node.optionalInput(3))
    y = y + added->conform(y.shape(), "Z");
  std::vector<float> parameters = node.floatsOrNone("activation_params");
  return activate(node, y, [&](size_t number) -> double {
    if (number >= parameters.size())
      refuse("its 'activation_params' are too few for its activation");
    return parameters[number];
  });
}

Tensor fusedGemm(Node &node) {
  static constexpr StringRef kParameters[] = {"activation_alpha", "activation_beta", "activation_gamma"};
  node.ignore(kParameters);
  return activate(node, asStandard(node, "Gemm").expectFloats(),
                  [&](size_t number) { return node.real(kParameters[number]); });
}

Tensor fusedMatmul(Node &node) {
  auto operand = [&](size_t position, StringRef batch, StringRef matrix) {
    Tensor x = node.flag(batch) ? node.input(position).moveAxis(0, -2) : node.input(position);
    return node.flag(matrix) && x.rank() > 1 ? x.moveAxis(-1, -2) : x;
  };
  Tensor a = operand(0, "transBatchA", "transA"), b = operand(1, "transBatchB", "transB");
  return scaled(matmul(a, b), node.real("alpha", 1));
}

const Family kFamily{
    {"com.microsoft.FusedConv", fusedConvolution},
    {"com.microsoft.FusedGemm", fusedGemm},
    {"com.microsoft.FusedMatMul", fusedMatmul},
    {"com.microsoft.TransposeMatMul", fusedMatmul},
};

} // namespace
} // namespace pliant::importer
