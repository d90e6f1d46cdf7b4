// A product's right operand in panels: laying it out at run time, or finding it laid out already.
#pragma once

#include "compiler/kernel/Kernel.h"
#include "compiler/kernel/Product.h"

namespace pliant::kernel {

struct Block {
  Dim firstStep, steps, firstVector, vectors;
};

/// Computes a block of the right operand into panels of `capacity` steps, which must be a multiple of the width.
void packBlock(Kernel &kernel, const Product &product, ArrayRef<Dim> batchIndex, const Block &block,
               const Buffer &panels, Dim capacity);

/// The parameter that holds the panels which the compiler has packed, in the elements that a tile loads.
Buffer packedWeights(Kernel &kernel, const Product &product, Value packed);

/// Whether the right operand's memory runs along its steps and not its columns, as a transposed one's does.
bool runsAlongSteps(const Product &product);

} // namespace pliant::kernel
