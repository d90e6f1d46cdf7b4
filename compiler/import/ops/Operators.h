// The ONNX operators that Pliant imports, a table for each family.
#pragma once

#include "compiler/import/Node.h"

namespace pliant::importer {

/// A later opset may change what an operator means, so it is refused until the tables have been checked against it.
inline constexpr int64_t kNewestOpset = 29;

/// Null if Pliant lacks it.
const Operator *findOperator(StringRef type);

ArrayRef<Operator> activationOperators();
ArrayRef<Operator> arithmeticOperators();
ArrayRef<Operator> contractionOperators();
ArrayRef<Operator> controlOperators();
ArrayRef<Operator> creationOperators();
ArrayRef<Operator> indexingOperators();
ArrayRef<Operator> layoutOperators();
ArrayRef<Operator> normalizationOperators();
ArrayRef<Operator> reductionOperators();
ArrayRef<Operator> resamplingOperators();
ArrayRef<Operator> windowOperators();

} // namespace pliant::importer
