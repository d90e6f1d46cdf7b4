// The generator for convolutions with one channel in each group. A task is one line of output pixels.
#include "compiler/kernel/Generators.h"
#include "compiler/kernel/Stencil.h"

namespace pliant::kernel {

SmallVector<Variant> configureDepthwise(mlir::func::FuncOp function, const Target &target) {
  Stencil stencil = *Stencil::match(findAnchor(function));
  return {{{{.registerTile = {choosePixels(stencil, target.vectorRegisters)}},
            {Generator::Depthwise, lanesOf(elementOf(stencil.output()), target)}}}};
}

void offerDepthwise(Moves &moves, mlir::func::FuncOp function, const Target &target) {
  offerPixels(moves, *Stencil::match(findAnchor(function)), target.vectorRegisters);
}

Launch generateDepthwise(Kernel &kernel) {
  Stencil stencil = *Stencil::match(findAnchor(kernel.function));
  Dim tasks = kernel.forEachTask(shapeOf(stencil.output()).drop_back(2), [&](const Index &line) {
    computeLine(kernel, stencil, line, kernel.config.registerTile[0]);
  });
  return {tasks, cyclesOf(kernel, stencil)};
}

} // namespace pliant::kernel
