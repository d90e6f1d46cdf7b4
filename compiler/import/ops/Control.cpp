// If and Identity, which pass on sequences and optionals as well as tensors.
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

const Family kFamily{
    {"Identity", [](Node &node) { return Data{node.datum(0)}; }},
    {"If", conditional},
};

} // namespace

} // namespace pliant::importer
