#include "compiler/backend/cpu/emit/Pages.h"

#include "runtime/format/KernelAbi.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/Support/FormatVariadic.h"

namespace pliant::cpu {

using format::kPagePositions;

/// At least 0 if there is a table.
static Dim hasTable(graph::PagesOp op) { return shapeOf(op.getTable())[0] - 1; }

Dim droppedBy(Kernel &kernel, graph::PagesOp op) {
  if (!op.getSlides())
    return 0;
  Emitter &emit = kernel.emit;
  Dim dropped = Dim::symbol("dropped by " + shapeOf(op.getTable())[0].str());
  if (Element entry{op.getTable(), {0}}; !emit.recall(entry)) {
    Value value = emit.branch(
        emit.isNonNegative(hasTable(op)), [&] { return Values{kernel.element(entry.tensor, entry.index)}; },
        [&] { return Values{emit.constant(0)}; })[0];
    emit.remember(entry, value);
    emit.define(dropped, value);
  }
  return dropped;
}

std::pair<Buffer, Dim> placeInPages(Kernel &kernel, graph::PagesOp op, ArrayRef<Dim> index) {
  Emitter &emit = kernel.emit;
  Shape shape(shapeOf(op));
  size_t axis = op.getAxis();
  Dim position = index[axis] + mod(droppedBy(kernel, op), kPagePositions), page = floorDiv(position, kPagePositions);

  // Without a table, a page is just so many positions further on. Only this op reads the cache, so its name is free.
  Element key{op.getCache(), {page}};
  Value distance = emit.recall(key);
  if (!distance) {
    auto listed = [&] {
      Values pair = emit.alike(
          {kernel.element(op.getTable(), page + 1), emit.constant(llvm::Log2_64(typeOf(op).getElementBytes()))});
      return Values{mlir::arith::ShRSIOp::create(emit.b, pair[0], pair[1])};
    };
    Dim stride = kPagePositions * product(ArrayRef(shape).drop_front(axis + 1));
    distance =
        emit.branch(emit.isNonNegative(hasTable(op)), listed, [&] { return Values{emit.evaluate(page * stride)}; })[0];
    emit.remember(key, distance);
  }
  Dim start = Dim::symbol(
      llvm::formatv("page {0} of {1}", page.str(), cast<mlir::BlockArgument>(op.getCache()).getArgNumber()).str(),
      Range());
  emit.define(start, distance);

  Index inPage(index);
  inPage[axis] = mod(position, kPagePositions);
  shape[axis] = shape[axis] + min(hasTable(op) + 1, 1) * (kPagePositions - shape[axis]);
  return {kernel.bufferOf(op.getCache()), start + offsetOf(inPage, shape)};
}

} // namespace pliant::cpu
