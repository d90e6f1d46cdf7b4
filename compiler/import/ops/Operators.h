// The ONNX operators that Pliant imports, a table for each family.
#pragma once

#include "compiler/import/Node.h"

namespace pliant::importer {

/// A later opset may change what an operator means, so it is refused until the tables have been checked against it.
inline constexpr int64_t kNewestOpset = 29;

/// Each file in this folder defines one, which adds its table to those that `findOperator` knows.
struct Family {
  Family(StringRef name, ArrayRef<Operator> operators);
};

/// Null if Pliant lacks it.
const Operator *findOperator(StringRef type);
/// For a node that calls one of the model's functions.
const Operator &callOperator();

} // namespace pliant::importer
