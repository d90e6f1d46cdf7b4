#pragma once

#include "compiler/analysis/Splat.h"
#include "compiler/interpret/Interpreter.h"
#include "compiler/ir/Symbols.h"

namespace pliant::importer {

/// As `floatSplatOf`, but it also sees through the casts that an import has not folded, as on a float16 initializer.
inline std::optional<double> foldedSplatOf(Value value) {
  Value source = behindViews(value);
  if (denseOf(source) || !elementOf(source).isFloat() || typeOf(source).getNumElements() != 1 ||
      !dependsOnConstantsAlone(source))
    return floatSplatOf(source);
  return evaluateConstant(source).toAttribute().getSplatValue<mlir::FloatAttr>().getValueAsDouble();
}

} // namespace pliant::importer
