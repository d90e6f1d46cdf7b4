// Matrix products.
#include "compiler/import/ops/Operators.h"

namespace pliant::importer {
namespace {

Tensor gemm(Node &node) {
  Tensor a = node.opset() < 29 ? node.input(0).expectRank(2, 2) : node.input(0), b = node.input(1).expectRank(2, 2);
  if (node.integer("transA", 0) != 0 && a.rank() > 1)
    a = a.moveAxis(-1, -2);
  if (node.integer("transB", 0) != 0)
    b = b.moveAxis(-1, -2);
  Tensor result = scaled(matmul(a, b), node.real("alpha", 1));
  double beta = node.real("beta", 1);
  std::optional<Tensor> c = node.optionalInput(2);
  return c && beta != 0 ? result + scaled(*c, beta).expand(result.shape()) : result;
}

constexpr Operator kOperators[] = {
    {"Gemm", gemm},
    {"MatMul", [](Node &node) { return matmul(node.input(0), node.input(1)); }},
};

} // namespace

ArrayRef<Operator> contractionOperators() { return kOperators; }

} // namespace pliant::importer
