// The generator for scans, compaction and scatters, in which each step depends on the one before.
#include "compiler/backend/cpu/emit/Arithmetic.h"
#include "compiler/backend/cpu/generators/Generators.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace pliant::cpu {
namespace {

constexpr int64_t kCyclesPerStep = 4;

Launch scan(Kernel &kernel, graph::ScanOp op) {
  Emitter &emit = kernel.emit;
  Shape lines(shapeOf(op));
  Dim length = std::exchange(lines[op.getAxis()], 1);
  // A running sum has no blocks to keep its rounding small, so it is kept in f64, whose additions take no longer.
  Type type = elementOf(op),
       wide = type.isF32() && op.getCombiner() == graph::Combiner::Sum ? emit.b.getF64Type() : type;
  auto convert = [&](Type from, Type to, Value x) { return emitFunction(emit.b, graph::Function::Cast, from, to, x); };
  Dim tasks = kernel.forEachTask(lines, [&](Index index) {
    Value identity = emitIdentity(emit.b, op.getCombiner(), wide);
    emit.loop(0, length, length, identity, [&](Dim position, ValueRange before) {
      index[op.getAxis()] = position;
      Value next = convert(type, wide, kernel.element(op.getInput(), index));
      Value total = emitCombine(emit.b, op.getCombiner(), wide, {before[0], next});
      kernel.finishFrom(op, index, convert(wide, type, total));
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

/// Every index of `shape` in order, with vectors along the last axis if `mayVectorize`.
void overElements(Emitter &emit, ArrayRef<Dim> shape, bool mayVectorize, llvm::function_ref<void(const Index &)> body) {
  bool vectors = mayVectorize && !shape.empty() && shape.back() != 1;
  emit.loopNest(shape.drop_back(vectors), {}, [&](Index index, ValueRange) {
    if (!vectors)
      body(index);
    else
      emit.vectorLoop(index.emplace_back(shape.back()), 0, ceilDiv(shape.back(), emit.width), 1, [&](Dim last) {
        index.back() = last;
        body(index);
      });
    return Values();
  });
}

Launch scatter(Kernel &kernel, graph::ScatterOp op) {
  Emitter &emit = kernel.emit;
  ArrayRef<Dim> moved = shapeOf(op.getUpdates());
  // Lanes cannot collide if the axis that they lie along is also one of the input's.
  bool apart = !moved.empty() && llvm::is_contained(op.getSources(), std::ssize(moved) - 1);
  Dim tasks = kernel.forEachTask({}, [&](const Index &) {
    overElements(emit, shapeOf(op), true,
                 [&](const Index &index) { kernel.finishFrom(op, index, kernel.element(op.getInput(), index)); });
    overElements(emit, moved, apart, [&](const Index &index) {
      auto [target, valid] = kernel.locate(op, op.getIndices(), op.getSources(), index);
      emit.when(valid, [&] {
        auto [buffer, offset] = kernel.placeOf(target);
        Value update = kernel.element(op.getUpdates(), index);
        if (auto combiner = op.getCombiner())
          update = emitCombine(emit.b, *combiner, elementOf(op), emit.alike({emit.load(buffer, offset), update}));
        emit.store(buffer, offset, update);
      });
    });
  });
  return {tasks, kernel.cyclesFor(typeOf(op).getNumElements()) + product(moved) * kCyclesPerStep};
}

Variants configureSequential(mlir::func::FuncOp function, const Target &target) {
  return {{{{}, {GeneratorId::Sequential, lanesOf(elementOf(resultOf(function)), target)}}}};
}

Launch generateSequential(Kernel &kernel) {
  Operation *anchor = findAnchor(kernel.function);
  if (auto sort = dyn_cast<graph::SortOp>(anchor))
    return generateSort(kernel, sort);
  if (auto forest = dyn_cast<graph::ForestOp>(anchor))
    return generateForest(kernel, forest);
  if (auto encode = dyn_cast<graph::EncodeOp>(anchor))
    return generateEncode(kernel, encode);
  if (auto scattered = dyn_cast<graph::ScatterOp>(anchor))
    return scatter(kernel, scattered);
  auto scanned = dyn_cast<graph::ScanOp>(anchor);
  return scanned ? scan(kernel, scanned) : compact(kernel, cast<graph::CompactOp>(anchor));
}

} // namespace

const Generator kSequential{.matches = [](mlir::func::FuncOp function) { return isSequential(findAnchor(function)); },
                            .configure = configureSequential,
                            .emit = emitWith<generateSequential>};

} // namespace pliant::cpu
