#pragma once

#include "compiler/import/Elementwise.h"
#include "compiler/import/Node.h"

namespace pliant::importer {

/// Adds the input at `position` along the last axis, if the node has it.
inline Tensor plusOptional(Node &node, Tensor x, size_t position) {
  std::optional<Tensor> bias = node.optionalInput(position);
  return bias ? x + bias->conform(x.size(-1), "a bias") : x;
}

} // namespace pliant::importer
