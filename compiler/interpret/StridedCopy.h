// The one loop behind all of the interpreter's data movement, which lays out every weight of a model.
#pragma once

#include "compiler/interpret/Storage.h"

namespace pliant::interpreter {

/// Sets target[i . targetStrides] to source[i . sourceStrides] for each index i of `shape`. Strides are in elements,
/// and may be 0 or negative in the source. Neither pointer need be aligned.
void copyStrided(ArrayRef<int64_t> shape, int64_t elementBytes, const std::byte *source,
                 ArrayRef<int64_t> sourceStrides, std::byte *target, ArrayRef<int64_t> targetStrides);

} // namespace pliant::interpreter
