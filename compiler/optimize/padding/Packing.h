// Rewrites a sequence to work on its live positions alone. A *packed* tensor has one row, which holds the live
// positions of all the rows, one after another. Attention keeps the padded form, so that biases and masks need no
// change.
#pragma once

#include "compiler/optimize/padding/Reads.h"

namespace pliant::padding {

/// The ops that are to be packed, in order: linear layers of which only live positions are read, and what follows them
/// or an attention up to the next attention or pooling. None unless those are most of its linear layers.
llvm::MapVector<Operation *, Layout> choosePacked(const Sequence &sequence, const Reads &reads);

/// Packs them, and gives dead queries no keys. `count` becomes the number of positions at which `live` is true.
void pack(const Sequence &sequence, const Reads &reads, const llvm::MapVector<Operation *, Layout> &ops, Value live,
          Dim count);

} // namespace pliant::padding
