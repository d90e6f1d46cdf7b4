// The generator for a 2-D convolution that feeds a depthwise convolution or a pool. What passes between the two exists
// only as a ring of a few lines in scratch.
//
//   for each task: one line of output pixels
//     compute the lines of the first convolution that it reaches, save those left by the line before on this thread
//     compute the line from the ring
#include "compiler/backend/cpu/feed/Weights.h"
#include "compiler/backend/cpu/generators/Contraction.h"
#include "compiler/backend/cpu/generators/Generators.h"
#include "compiler/backend/cpu/generators/Stencil.h"
#include "compiler/backend/cpu/generators/TileMoves.h"

namespace pliant::cpu {

std::optional<Stencil> findStencilAfterConv(mlir::func::FuncOp function) {
  Operation *first = findProduct(function);
  if (llvm::isa_and_present<graph::ConvOp>(first) && rankOf(first->getResult(0)) == 4)
    for (Operation *op = first; op->getNumResults() == 1; op = *op->user_begin())
      if (op != first && !isa<graph::MapOp>(op))
        return Stencil::match(op);
  return std::nullopt;
}

namespace {

Variants configureDepthFirst(mlir::func::FuncOp function, const Target &target) {
  CompilationInfo info = configureContraction(function, target).back().info;
  info.translation.generator = GeneratorId::DepthFirst;
  info.lowering.registerTile.push_back(choosePixels(*findStencilAfterConv(function), target.vectorRegisters));
  info.lowering.cacheTile.erase(info.lowering.cacheTile.begin());
  info.lowering.prefetch = Prefetch::None; // Every line reads all the weights.
  return {{info}};
}

void offerDepthFirst(Moves &moves, mlir::func::FuncOp function, const Target &target) {
  Stencil stencil = *findStencilAfterConv(function);
  offerTiles(moves, moves.sizeOf(shapeOf(stencil.input())[2]), moves.sizeOf(Product(findProduct(function)).columns),
             target);
  offerPixels(moves, stencil, target.vectorRegisters);
  moves.vary("prefetch", &LoweringConfig::prefetch, {Prefetch::None, Prefetch::Left});
  moves.vary("epilogue", &LoweringConfig::epilogue, {Epilogue::Staged, Epilogue::Direct});
}

Launch generateDepthFirst(Kernel &kernel) {
  Emitter &emit = kernel.emit;
  Stencil stencil = *findStencilAfterConv(kernel.function);
  ArrayRef<Dim> middle = shapeOf(stencil.input());
  Shape lines(shapeOf(stencil.output()).take_front(2));
  Dim tiles = ceilDiv(middle[2], kernel.config.registerTile[0]);
  Contraction conv(kernel, findProduct(kernel.function), middle[2], tiles);

  int64_t reach = (stencil.taps[0] - 1) * stencil.dilations[0] + 1;
  Shape ringShape{static_cast<int64_t>(llvm::PowerOf2Ceil(reach)), middle[2], roundUp(middle[3], emit.width)};
  Buffer ring = kernel.allocate(elementOf(stencil.input()), product(ringShape));
  auto place = [&](ArrayRef<Dim> index) {
    return offsetOf({mod(index[1], ringShape[0]), index[2], index[3]}, ringShape);
  };

  Dim tasks = kernel.forEachTask(lines, [&](const Index &line) {
    // Keys leave a gap between images, so that no first line follows another.
    Dim key = line[0] * (lines[1] + 1) + line[1] + 1, top = stencil.source(0, line[1], 0);
    Value kept = emit.select(kernel.isPrepared(key - 1),
                             emit.constant(std::max<int64_t>(reach - stencil.strides[0], 0)), emit.constant(0));
    kernel.markPrepared(key);
    emit.loop(max(top + emit.nameIndex(kept, reach + 1), 0), min(top + reach, middle[1]), middle[1], [&](Dim y) {
      emit.loopNest({conv.p.batch[0], conv.columnBlocks}, {}, [&](const Index &block, ValueRange) {
        conv.compute({{block[0]}, (line[0] * middle[1] + y) * middle[2], 0, tiles, block[1]},
                     [&](const Index &index, Value sums) {
                       kernel.redirect(conv.p.op->getResult(0), [sums](ArrayRef<Dim>) { return sums; });
                       emit.store(ring, place(index), kernel.element(stencil.input(), index));
                     });
        return Values();
      });
    });
    kernel.redirect(stencil.input(), [&](ArrayRef<Dim> index) { return emit.load(ring, place(index)); });
    computeLine(kernel, stencil, line, kernel.config.registerTile[2]);
  });
  return {tasks, conv.cycles() + cyclesOf(kernel, stencil)};
}

} // namespace

const Generator kDepthFirst{
    .matches = [](mlir::func::FuncOp function) { return findStencilAfterConv(function).has_value(); },
    .configure = configureDepthFirst,
    .offer = offerDepthFirst,
    .prepare = packAhead,
    .emit = emitWith<generateDepthFirst>};

} // namespace pliant::cpu
