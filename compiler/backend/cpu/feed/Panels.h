// A product's right operand in panels: laying it out at run time, or finding it laid out already.
#pragma once

#include "compiler/backend/cpu/feed/StoredProduct.h"

namespace pliant::cpu {

struct Block {
  Dim firstStep, steps, firstVector, vectors;
};

/// Computes a block of the right operand into panels of `capacity` steps, which must be a multiple of the width.
void packBlock(Kernel &kernel, const StoredProduct &product, ArrayRef<Dim> batchIndex, const Block &block,
               const Buffer &panels, Dim capacity);

/// The parameter that holds the panels which the compiler has packed, in the elements that a tile loads.
Buffer packedWeights(Kernel &kernel, const StoredProduct &product);

/// Whether the right operand's memory runs along its steps and not its columns, as a transposed one's does.
bool runsAlongSteps(const StoredProduct &product);

} // namespace pliant::cpu
