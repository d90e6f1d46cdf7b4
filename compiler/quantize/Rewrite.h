// Puts layers into the IR in their integer forms.
#pragma once

#include "compiler/quantize/Weights.h"

#include "mlir/IR/IRMapping.h"

namespace pliant::quantize {

/// A layer, and what is to become of it.
struct Choice {
  Layer layer;
  Usage usage;
  Weights weights;
};

/// Rewrites the layers in a module, or in the copy of it that `copies` leads to.
///
/// With `chosen`, each layer keeps its float form too, and the result of its integer form counts only while that size
/// is its number. So one compile serves to try every layer alone.
void rewriteLayers(ArrayRef<Choice> choices, const mlir::IRMapping &copies = {}, std::optional<Dim> chosen = {});

} // namespace pliant::quantize
