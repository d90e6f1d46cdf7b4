// The ONNX operators that Pliant imports, a table for each family.
#pragma once

#include "compiler/import/Node.h"

#include <source_location>

namespace pliant::importer {

/// A later opset may change what an operator means, so it is refused until the tables have been checked against it.
inline constexpr int64_t kNewestOpset = 29;

/// Adds a table to those that `findOperator` knows. The family is called after the file that defines it.
struct Family {
  Family(std::initializer_list<Operator> operators, std::source_location where = std::source_location::current());
};

/// Null if Pliant lacks it.
const Operator *findOperator(StringRef type);
/// The first result of a standard operator on the inputs and attributes of this node, which may have more of either.
Tensor asStandard(Node &node, StringRef type);
/// Adds the input at `position` along the last axis, if the node has it.
Tensor plusOptional(Node &node, Tensor x, size_t position);

} // namespace pliant::importer
