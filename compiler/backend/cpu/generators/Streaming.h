// Attention's two products for a few queries, as in a step of a decoder. Memory sets the pace, so keys and values are
// read once, where they lie.
#pragma once

#include "compiler/analysis/Product.h"
#include "compiler/backend/cpu/dot/Tile.h"

namespace pliant::cpu {

/// Some rows of floats in scratch.
using RowBuffers = SmallVector<Buffer>;

/// Multiplies `queries` by vectors [begin, end) of the keys, into the same places of `scores`. `squares` has room for
/// a vector for each lane of each query.
void streamKeys(Kernel &kernel, const Product &product, ArrayRef<Dim> batch, const RowBuffers &queries, Dim begin,
                Dim end, const RowBuffers &scores, const Buffer &squares);

/// Multiplies positions [begin, end) of `weights` by those values, into `sums`, `vectors` vectors at a time.
void streamValues(Kernel &kernel, const Product &mix, ArrayRef<Dim> batch, const RowBuffers &weights, Dim begin,
                  Dim end, int64_t vectors, const RowBuffers &sums);

} // namespace pliant::cpu
