#include "compiler/import/ops/Operators.h"

namespace pliant::importer {

const Operator *findOperator(StringRef type) {
  for (auto family : {activationOperators, arithmeticOperators, contractionOperators, controlOperators,
                      creationOperators, indexingOperators, layoutOperators, normalizationOperators, reductionOperators,
                      resamplingOperators, windowOperators})
    for (const Operator &candidate : family())
      if (candidate.type == type)
        return &candidate;
  return nullptr;
}

} // namespace pliant::importer
