#include "compiler/kernel/Converted.h"

#include "compiler/kernel/ByteDot.h"
#include "compiler/kernel/HalfDot.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace pliant::kernel {

WidenedPanels::WidenedPanels(Kernel &kernel, const Product &p, Dim passes, Dim steps, Dim rowBlocks)
    : emit(kernel.emit), pitch(kernel.config.registerTile[1] * emit.width),
      places(provablyLessEqual(typeOf(p.right).getBytes() * (p.isBytes ? 2 : 1), kernel.target.l2Bytes) ? passes : 1),
      placeSize(steps * p.members() * pitch), rowBlocks(rowBlocks),
      copies(kernel.allocate(elementOf(p.op->getResult(0)), places * placeSize)),
      tags(kernel.allocate(emit.b.getI64Type(), places + 1)) {
  kernel.prepareOnce(0, [&] { emit.loop(places + 1, [&](Dim each) { emit.store(tags, each, emit.constant(-1)); }); });
}

void WidenedPanels::enter(Dim number) {
  pass = number;
  place = places == 1 ? 0 : number * min(rowBlocks - 1, 1);
  heldAtEntry = holds(place, pass);
}

Value WidenedPanels::holds(Dim tag, Dim key) {
  return mlir::arith::CmpIOp::create(emit.b, mlir::arith::CmpIPredicate::eq, emit.load(tags, tag), emit.evaluate(key));
}

void WidenedPanels::prepareOnce(Dim key, llvm::function_ref<void()> fill) {
  auto prepare = [&] {
    fill();
    emit.store(tags, places, emit.evaluate(key));
    return Values();
  };
  emit.branch(holds(places, key), [] { return Values(); }, prepare);
}

Values WidenedPanels::use(const Tile &packed, llvm::function_ref<Values(const Tile &)> multiply) {
  Tile reader = packed, writer = packed;
  reader.isWidened = true;
  reader.pitch = writer.copyPitch = pitch;
  writer.copies = emit.at(copies, place * placeSize);
  for (auto [vector, column] : llvm::enumerate(reader.columns))
    column = emit.at(writer.copies, static_cast<int64_t>(vector) * emit.width);
  auto write = [&] {
    emit.store(tags, place, emit.evaluate(pass));
    return multiply(writer);
  };
  return emit.branch(holds(place, pass), [&] { return multiply(reader); }, write);
}

/// A line of padding keeps the rows of a tile in different sets of the cache.
ConvertedRows::ConvertedRows(Kernel &kernel, const Product &p, Dim mostRows)
    : kernel(kernel), p(p), mostRows(mostRows), pitch(2 * (roundUp(p.steps(), kPanel) + kPanel)),
      rows(kernel.allocate(kernel.emit.b.getIntegerType(p.isBytes ? 32 : 16), mostRows * pitch)) {}

void ConvertedRows::fill(Dim count, llvm::function_ref<Tile::Run(Dim, ArrayRef<Dim>)> source) {
  Emitter &emit = kernel.emit;
  Dim length = p.isBytes ? p.depth : 2 * p.depth;
  emit.loop(0, count, mostRows, [&](Dim row) {
    emit.loop(product(p.taps), [&](Dim tap) {
      Tile::Run run = source(row, indexAt(tap, p.taps));
      Buffer target = runAt(row, tap * p.depth).start;
      emit.vectorLoop(length, 0, ceilDiv(length, emit.width), /*copies=*/2, [&](Dim position) {
        if (p.isBytes)
          emit.store({target.pointer, emit.b.getI64Type()}, position,
                     widenUnsigned(emit, emit.splat(emit.load(asWords(run.start), position))));
        else
          emit.store(target, position, roundToHalves(kernel, emit.splat(emit.load(run.start, position * run.stride))));
      });
    });
  });
}

} // namespace pliant::kernel
