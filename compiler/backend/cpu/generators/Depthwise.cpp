// The generator for convolutions with one channel in each group, and for pools of bytes. A task is one line of output
// pixels.
#include "compiler/analysis/Bytes.h"
#include "compiler/backend/cpu/generators/Generators.h"
#include "compiler/backend/cpu/generators/Stencil.h"

#include "llvm/ADT/SetVector.h"

namespace pliant::cpu {

namespace {

/// The function's only window, if that pools bytes and nothing but maps follows it.
Operation *findPoolOfBytes(mlir::func::FuncOp function) {
  constexpr int64_t kLeastChannels = 8;
  auto windows = function.getOps<graph::WindowOp>();
  if (!llvm::hasSingleElement(windows) || !function.getOps<graph::ReduceOp>().empty())
    return nullptr;
  graph::WindowOp pool = *windows.begin();
  llvm::SetVector<Operation *> after(llvm::from_range, pool->getUsers());
  for (size_t next = 0; next < after.size(); ++next)
    after.insert_range(after[next]->getUsers());
  bool fits = (elementOf(pool).isInteger(8) || isWidenedBytes(pool.getInput())) &&
              provablyLessEqual(kLeastChannels, shapeOf(pool).back()) &&
              llvm::all_of(after, llvm::IsaPred<graph::MapOp, mlir::func::ReturnOp>);
  return fits ? pool : nullptr;
}

std::optional<Stencil> findStencil(mlir::func::FuncOp function) {
  Operation *anchor = findAnchor(function);
  return Stencil::match(anchor ? anchor : findPoolOfBytes(function));
}

bool hasLoneStencil(mlir::func::FuncOp function) { return findStencil(function) && !findStencilAfterConv(function); }

Variants configureDepthwise(mlir::func::FuncOp function, const Target &target) {
  Stencil stencil = *findStencil(function);
  return {{{{.registerTile = {choosePixels(stencil, target.vectorRegisters)}},
            {GeneratorId::Depthwise, lanesOf(elementOf(stencil.output()), target)}}}};
}

void offerDepthwise(Moves &moves, mlir::func::FuncOp function, const Target &target) {
  offerPixels(moves, *findStencil(function), target.vectorRegisters);
}

Launch generateDepthwise(Kernel &kernel) {
  Stencil stencil = *findStencil(kernel.function);
  Dim tasks = kernel.forEachTask(shapeOf(stencil.output()).drop_back(2), [&](const Index &line) {
    computeLine(kernel, stencil, line, kernel.config.registerTile[0]);
  });
  return {tasks, cyclesOf(kernel, stencil)};
}

} // namespace

const Generator kDepthwise{.matches = hasLoneStencil,
                           .configure = configureDepthwise,
                           .offer = offerDepthwise,
                           .emit = emitWith<generateDepthwise>};

} // namespace pliant::cpu
