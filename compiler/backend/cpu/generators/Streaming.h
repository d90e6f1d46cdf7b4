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

/// Values are summed in passes that start at multiples of this many keys, each pass from 0. So a sum has the same bits
/// however many keys without weight lie around it.
int64_t keysInPass(const Kernel &kernel);

/// Multiplies positions [begin, end) of `weights` by those values, into `sums`, `vectors` vectors at a time. If there
/// is `isVisible`, a key for which it gives false is not read.
void streamValues(Kernel &kernel, const Product &mix, ArrayRef<Dim> batch, const RowBuffers &weights, Dim begin,
                  Dim end, int64_t vectors, const RowBuffers &sums,
                  llvm::function_ref<Value(Dim key)> isVisible = nullptr);

} // namespace pliant::cpu
