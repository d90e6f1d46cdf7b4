// The generator for convolutions with one channel in each group. A task is one line of output pixels.
#include "compiler/backend/cpu/generators/Generators.h"
#include "compiler/backend/cpu/generators/Stencil.h"

namespace pliant::cpu {

namespace {

bool isDepthwise(mlir::func::FuncOp function) {
  return Stencil::match(findAnchor(function)) && !findStencilAfterConv(function);
}

Variants configureDepthwise(mlir::func::FuncOp function, const Target &target) {
  Stencil stencil = *Stencil::match(findAnchor(function));
  return {{{{.registerTile = {choosePixels(stencil, target.vectorRegisters)}},
            {GeneratorId::Depthwise, lanesOf(elementOf(stencil.output()), target)}}}};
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

} // namespace

const Generator kDepthwise{.matches = isDepthwise,
                           .configure = configureDepthwise,
                           .offer = offerDepthwise,
                           .emit = emitWith<generateDepthwise>};

} // namespace pliant::cpu
