#pragma once

#include "compiler/import/ops/Operators.h"

namespace pliant::importer {

/// The first result of a standard operator on the inputs and attributes of this node, which may have more of either.
inline Tensor asStandard(Node &node, StringRef type) {
  return tensorOf(findOperator(type)->import(node).front().value(), "the result");
}

} // namespace pliant::importer
