#include "compiler/kernel/HalfOperands.h"

#include "compiler/kernel/HalfDot.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace pliant::kernel {

WidenedPanels::WidenedPanels(Kernel &kernel, const Product &p, Dim passes, Dim steps, Dim rowBlocks)
    : emit(kernel.emit), pitch(kernel.config.registerTile[1] * emit.width),
      places(provablyLessEqual(typeOf(p.right).getBytes(), kernel.target.l2Bytes) ? passes : 1),
      placeSize(steps * p.group * pitch), rowBlocks(rowBlocks),
      copies(kernel.allocate(emit.b.getF32Type(), places * placeSize)),
      tags(kernel.allocate(emit.b.getI64Type(), places)) {
  kernel.prepareOnce(0, [&] { emit.loop(places, [&](Dim each) { emit.store(tags, each, emit.constant(-1)); }); });
}

void WidenedPanels::enter(Dim number) {
  pass = number;
  place = places == 1 ? 0 : number * min(rowBlocks - 1, 1);
  heldAtEntry = isHeld();
}

Value WidenedPanels::isHeld() {
  return mlir::arith::CmpIOp::create(emit.b, mlir::arith::CmpIPredicate::eq, emit.load(tags, place),
                                     emit.evaluate(pass));
}

Values WidenedPanels::use(const Tile &packed, llvm::function_ref<Values(const Tile &)> multiply) {
  Tile reader = packed, writer = packed;
  reader.pitch = writer.copyPitch = pitch;
  writer.copies = emit.at(copies, place * placeSize);
  for (auto [vector, column] : llvm::enumerate(reader.columns))
    column = emit.at(writer.copies, static_cast<int64_t>(vector) * emit.width);
  auto write = [&] {
    emit.store(tags, place, emit.evaluate(pass));
    return multiply(writer);
  };
  return emit.branch(isHeld(), [&] { return multiply(reader); }, write);
}

/// A line of padding keeps the rows of a tile in different sets of the cache.
RoundedRows::RoundedRows(Kernel &kernel, const Product &p, Dim mostRows)
    : kernel(kernel), p(p), mostRows(mostRows), pitch(2 * (roundUp(p.steps(), kPanel) + kPanel)),
      halves(kernel.allocate(kernel.emit.b.getI16Type(), mostRows * pitch)) {}

void RoundedRows::prepare(Dim key, Dim count, llvm::function_ref<Tile::Run(Dim, ArrayRef<Dim>)> source) {
  Emitter &emit = kernel.emit;
  Dim length = 2 * p.depth;
  kernel.prepareOnce(key, [&] {
    emit.loop(0, count, mostRows, [&](Dim row) {
      emit.loop(product(p.taps), [&](Dim tap) {
        Tile::Run run = source(row, indexAt(tap, p.taps));
        emit.vectorLoop(length, 0, ceilDiv(length, emit.width), /*copies=*/2, [&](Dim position) {
          Value floats = emit.splat(emit.load(run.start, position * run.stride));
          emit.store(halves, row * pitch + tap * length + position, roundToHalves(kernel, floats));
        });
      });
    });
  });
}

} // namespace pliant::kernel
