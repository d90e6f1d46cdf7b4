// Finds the first k of n elements in order, in n log k steps:
//
//   for each line
//     for each element: if it comes before the last of the best k so far, it takes that one's place in their heap
//     take the heap apart, from the last to the first
#include "compiler/backend/cpu/emit/Arithmetic.h"
#include "compiler/backend/cpu/emit/Formula.h"
#include "compiler/backend/cpu/generators/Generators.h"

namespace pliant::cpu {
namespace {

using formula::Lanes;
using formula::State;

constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();

/// An i64 that is ordered as the element is.
Lanes keyOf(Emitter &emit, Value element, Type type) {
  Type wide = type.isFloat() ? Type(emit.b.getF64Type()) : emit.b.getI64Type();
  Lanes x{&emit.b, emitFunction(emit.b, graph::Function::Cast, type, wide, element)};
  Lanes highest{&emit.b, emit.constant(kHighest)};
  if (!type.isFloat())
    return type.isUnsignedInteger() ? x ^ (highest ^ -1) : x;
  Lanes magnitude = x.bits() & highest;
  return select(isNan(x), highest, select(x < 0, -magnitude, magnitude));
}

struct Entry {
  Lanes key, position;
  Lanes operator<(const Entry &other) const {
    return (key < other.key) | (equal(key, other.key) & (position < other.position));
  }
};

/// The last entry is at its root.
struct Heap {
  Emitter &emit;
  Buffer entries;
  Dim capacity;

  Lanes lanes(Dim number) const { return {&emit.b, emit.evaluate(number)}; }

  Entry at(Lanes slot) const {
    Dim offset = 2 * emit.nameIndex(slot.value, capacity);
    return {{&emit.b, emit.load(entries, offset)}, {&emit.b, emit.load(entries, offset + 1)}};
  }

  void set(Lanes slot, Entry entry) const {
    Dim offset = 2 * emit.nameIndex(slot.value, capacity);
    emit.store(entries, offset, entry.key.value);
    emit.store(entries, offset + 1, entry.position.value);
  }

  /// Puts `entry` in place of the root, among the first `size` slots.
  void replaceRoot(Entry entry, Lanes size) const {
    // The state is the empty slot, and its first child, or `size` once the entry belongs in it.
    auto descend = [&](const State &state) -> State {
      Emitter::Scope scope(emit);
      Lanes first = state[1], second = select(first + 1 < size, first + 1, first);
      Lanes child = select(at(first) < at(second), second, first);
      Entry later = at(child);
      Lanes moves = entry < later;
      set(state[0], later);
      return {select(moves, child, state[0]), select(moves, child * 2 + 1, size)};
    };
    auto hasChild = [&](const State &state) { return state[1] < size; };
    set(formula::repeatWhile({lanes(0), lanes(1)}, hasChild, descend)[0], entry);
  }
};

} // namespace

Launch generateSort(Kernel &kernel, graph::SortOp op) {
  constexpr int64_t kCyclesPerLook = 4, kCyclesPerEntry = 100;
  Emitter &emit = kernel.emit;
  int64_t axis = op.getAxisAttr().getInt();
  Dim length = shapeOf(op.getInput())[axis], kept = shapeOf(op)[axis];
  Shape lines(shapeOf(op));
  lines[axis] = min(kept, 1);
  Heap heap{emit, kernel.allocate(emit.b.getI64Type(), 2 * kept), kept};
  Dim tasks = kernel.forEachTask(lines, [&](Index index) {
    Lanes highest{&emit.b, emit.constant(kHighest)};
    emit.loop(kept, [&](Dim slot) { heap.set(heap.lanes(slot), {highest, highest}); });
    emit.loop(length, [&](Dim position) {
      index[axis] = position;
      Lanes key = keyOf(emit, kernel.element(op.getInput(), index), elementOf(op.getInput()));
      Entry entry{op.getDescending() ? key ^ -1 : key, heap.lanes(position)};
      emit.when((entry < heap.at(heap.lanes(0))).value, [&] { heap.replaceRoot(entry, heap.lanes(kept)); });
    });
    emit.loop(kept, [&](Dim taken) {
      Lanes left = heap.lanes(kept - 1 - taken);
      index[axis] = emit.nameIndex(left.value, kept);
      kernel.finishFrom(op, index, heap.at(heap.lanes(0)).position.value);
      heap.replaceRoot(heap.at(left), left);
    });
  });
  return {tasks, tasks * (length * kCyclesPerLook + kept * kCyclesPerEntry)};
}

} // namespace pliant::cpu
