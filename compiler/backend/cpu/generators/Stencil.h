// One line of output pixels of a channel-last depthwise convolution or pool. Vectors run along the channels.
//
//   for each tile of pixels, with tests for padding only near the ends
//     for each vector of channels
//       for each line of taps that is not padding: load the input once, and use it for every pixel that it reaches
#pragma once

#include "compiler/analysis/Stencils.h"
#include "compiler/backend/cpu/emit/Kernel.h"

namespace pliant::cpu {

/// `line` indexes all but the last two axes. The result goes through the kernel's epilogue.
void computeLine(Kernel &kernel, const Stencil &stencil, const Index &line, int64_t tilePixels);

Dim cyclesOf(const Kernel &kernel, const Stencil &stencil);
int64_t choosePixels(const Stencil &stencil, int64_t vectorRegisters);

/// Offers other numbers of pixels, which are the last entry of the register tile.
void offerPixels(Moves &moves, const Stencil &stencil, int64_t vectorRegisters);

} // namespace pliant::cpu
