// The generator for scans and compaction, in which each step depends on the one before.
#include "compiler/kernel/Arithmetic.h"
#include "compiler/kernel/Generators.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace pliant::kernel {
namespace {

constexpr int64_t kCyclesPerStep = 4;

Launch scan(Kernel &kernel, graph::ScanOp op) {
  Emitter &emit = kernel.emit;
  Shape lines(shapeOf(op));
  Dim length = std::exchange(lines[op.getAxis()], 1);
  Dim tasks = kernel.forEachTask(lines, [&](Index index) {
    Value identity = emitIdentity(emit.b, op.getCombiner(), elementOf(op));
    emit.loop(0, length, length, identity, [&](Dim position, ValueRange before) {
      index[op.getAxis()] = position;
      Value total =
          emitCombine(emit.b, op.getCombiner(), elementOf(op), before[0], kernel.element(op.getInput(), index));
      kernel.finishFrom(op, index, total);
      return Values{total};
    });
  });
  return {tasks, tasks * length * kCyclesPerStep};
}

Launch compact(Kernel &kernel, graph::CompactOp op) {
  Emitter &emit = kernel.emit;
  Dim length = shapeOf(op.getInput())[0], count = shapeOf(op)[0];
  Dim tasks = kernel.forEachTask({}, [&](const Index &) {
    emit.loop(0, length, length, emit.constant(0), [&](Dim position, ValueRange found) {
      auto append = [&] {
        kernel.finishFrom(op, emit.nameIndex(found[0], count), emit.evaluate(position));
        return Values{mlir::arith::AddIOp::create(emit.b, found[0], emit.constant(1))};
      };
      // The count came from the same data, but a caller may be writing to that.
      Value hasRoom =
          mlir::arith::CmpIOp::create(emit.b, mlir::arith::CmpIPredicate::slt, found[0], emit.evaluate(count));
      return emit.branch(emit.both(kernel.element(op.getInput(), position), hasRoom), append,
                         [&] { return Values(found); });
    });
  });
  return {tasks, length * kCyclesPerStep};
}

} // namespace

Launch generateSequential(Kernel &kernel) {
  Operation *anchor = findAnchor(kernel.function);
  auto scanned = dyn_cast<graph::ScanOp>(anchor);
  return scanned ? scan(kernel, scanned) : compact(kernel, cast<graph::CompactOp>(anchor));
}

} // namespace pliant::kernel
