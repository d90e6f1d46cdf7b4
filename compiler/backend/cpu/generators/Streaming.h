// Attention's two products for a few queries, as in a step of a decoder. Memory sets the pace, so keys and values are
// read once, where they lie. Each sum has its terms in the order that the products of packed panels have, so a query
// gets the same bits by either way.
#pragma once

#include "compiler/analysis/Product.h"
#include "compiler/backend/cpu/dot/Tile.h"

namespace pliant::cpu {

/// Some rows of floats in scratch.
using RowBuffers = SmallVector<Buffer>;

/// Multiplies `queries` by vectors [begin, end) of the keys, into the same places of `scores`. `staged` has room for a
/// vector's keys, each in whole vectors.
void streamKeys(Kernel &kernel, const Product &product, ArrayRef<Dim> batch, const RowBuffers &queries, Dim begin,
                Dim end, const RowBuffers &scores, const Buffer &staged);

/// Values are summed in passes, each from 0, which start at fixed positions of the sequence. So a sum has the same bits
/// however many keys without weight lie around it, and however many a window has dropped.
struct ValuePasses {
  /// For the keys [begin, end), of so many `keys`. If a step of the sum takes several keys, all that follows counts
  /// steps.
  ValuePasses(Kernel &kernel, Dim keys, Dim begin, Dim end, int64_t keysInStep);
  /// Gives `body` the number of each pass, its first key, and how many it has. There is at least one pass.
  void forEach(llvm::function_ref<void(Dim number, Dim first, Dim count)> body) const;

  Emitter &emit;
  int64_t length;
  Dim keys, begin, end, origin;
};

/// Multiplies the positions of `weights` that the passes cover by those values, into `sums`, `vectors` vectors at a
/// time. `parts` is as large as `sums`.
void streamValues(Kernel &kernel, const Product &mix, ArrayRef<Dim> batch, const RowBuffers &weights,
                  const ValuePasses &passes, int64_t vectors, const RowBuffers &sums, const RowBuffers &parts);

/// The same for one row, slowly, without reading a key for which `isVisible` gives false.
void sumVisibleValues(Kernel &kernel, const Product &mix, ArrayRef<Dim> batch, const Buffer &weights,
                      const ValuePasses &passes, const Buffer &sums, llvm::function_ref<Value(Dim key)> isVisible);

} // namespace pliant::cpu
