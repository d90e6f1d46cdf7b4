// Branches, and calls of the model's own functions.
#include "compiler/import/Branch.h"
#include "compiler/import/ops/Operators.h"

namespace pliant::importer {
namespace {

Data conditional(Node &node) {
  node.ignore({"then_branch", "else_branch"});
  return branch(
      node.emitter(), node.input(0).expectBooleans().onlyElement(),
      [&](bool holds) { return node.inlineGraph(holds ? "then_branch" : "else_branch"); }, node.outputNames());
}

Data call(Node &node) {
  auto arguments = llvm::map_to_vector(llvm::seq(node.inputCount()), [&](size_t input) { return node.datum(input); });
  return node.inlineGraph("body", arguments);
}

constexpr Operator kOperators[] = {
    {"Identity", [](Node &node) { return Data{node.datum(0)}; }},
    {"If", conditional},
};
const Family kFamily("Control", kOperators);

} // namespace

const Operator &callOperator() {
  static constexpr Operator kCall{"", call};
  return kCall;
}

} // namespace pliant::importer
