// A recurrent layer as one kernel. The states stay in a thread's scratch, and threads meet only at the end:
//
//   for each task: one register tile's rows
//     for each trip
//       for each tile of columns: multiply a state by the panels, into scratch
//       for each vector of each row: compute the next states, and store what is stacked
//     store the last states
#include "compiler/analysis/Recurrence.h"
#include "compiler/backend/cpu/feed/Method.h"
#include "compiler/backend/cpu/feed/Panels.h"
#include "compiler/backend/cpu/feed/Weights.h"
#include "compiler/backend/cpu/generators/Generators.h"
#include "compiler/support/Error.h"

namespace pliant::cpu {
namespace {

class RecurrentLoops {
public:
  RecurrentLoops(Kernel &kernel, const Recurrence &recurrence, graph::ConcatOp joined)
      : kernel(kernel), emit(kernel.emit), r(recurrence), joined(joined), body(*r.loop.getBody()), p(r.product),
        shape(chooseTile(p.columns, emit.width, kernel.target)), statePitch(roundUp(r.columns, kPanel)),
        sumPitch(roundUp(p.columns, 2 * shape.vectors * emit.width)),
        states(kernel.allocate(elementOf(p.left), statePitch * shape.rows * body.getNumArguments() * 2)),
        sums(kernel.allocate(elementOf(p.left), sumPitch * shape.rows)) {}

  Launch generate() {
    // An even number of tasks suits threads, but a task of one row would use each weight that it loads only once.
    Dim tasks = max(ceilDiv(r.rows, shape.rows), min(floorDiv(r.rows, 2), 2 * ceilDiv(r.rows, 2 * shape.rows)));
    kernel.forEachTask({tasks}, [&](Index task) {
      firstRow = emit.nameIndex(floorDiv(task[0] * r.rows, max(tasks, 1)), r.rows);
      rows = emit.nameIndex(floorDiv((task[0] + 1) * r.rows, max(tasks, 1)) - firstRow, min(r.rows, shape.rows) + 1);
      forEachVector([&](const Index &index) {
        for (auto [number, initial] : llvm::enumerate(r.loop.getInitial()))
          emit.store(stateAt(0, number), slotOf(index, statePitch), kernel.element(initial, index));
      });
      emit.loop(r.trips, [&](Dim trip) { step(trip); });
      forEachVector([&](const Index &index) {
        for (size_t number = 0; number < body.getNumArguments(); ++number)
          store(number, 0, index, emit.load(stateAt(r.trips, number), slotOf(index, statePitch)));
      });
    });
    Dim ofProduct = floorDiv(r.rows * p.depth * ceilDiv(p.columns, emit.width), 2);
    return {tasks, r.trips * (ofProduct + kernel.cyclesFor(r.rows * p.columns))};
  }

private:
  /// A trip reads one copy of the states, and writes the other.
  Buffer stateAt(Dim trip, size_t number) {
    return emit.at(states, (2 * static_cast<int64_t>(number) + mod(trip, 2)) * shape.rows * statePitch);
  }

  Dim slotOf(ArrayRef<Dim> index, Dim pitch) const { return (index[0] - firstRow) * pitch + index[1]; }

  void forEachVector(llvm::function_ref<void(const Index &)> visit) {
    emit.loop(0, rows, shape.rows, [&](Dim row) {
      Dim index = emit.nameIndex(firstRow + row, r.rows);
      emit.vectorLoop(r.columns, 0, ceilDiv(r.columns, emit.width), 1, [&](Dim column) { visit({index, column}); });
    });
  }

  void step(Dim trip) {
    emit.define(r.trip, emit.evaluate(trip));
    forRowCount(emit, rows, rows, shape.rows, [&](int64_t count) { multiply(trip, count); });
    kernel.redirect(r.product, [this](ArrayRef<Dim> index) { return emit.load(sums, slotOf(index, sumPitch)); });
    for (mlir::BlockArgument state : body.getArguments())
      kernel.redirect(state, [this, now = stateAt(trip, state.getArgNumber())](ArrayRef<Dim> index) {
        return emit.load(now, slotOf(index, statePitch));
      });
    forEachVector([&](const Index &index) {
      for (auto [number, yielded] : llvm::enumerate(body.getTerminator()->getOperands())) {
        Value value = kernel.element(yielded, index);
        if (number < body.getNumArguments())
          emit.store(stateAt(trip + 1, number), slotOf(index, statePitch), value);
        else
          store(number, trip, index, value);
      }
    });
  }

  void multiply(Dim trip, int64_t count) {
    Buffer weights = packedWeights(kernel, p);
    Buffer left = stateAt(trip, cast<mlir::BlockArgument>(p.left).getArgNumber());
    // Eight sums keep the multipliers busy.
    constexpr int64_t kEnoughSums = 8;
    int64_t vectors = count * shape.vectors < kEnoughSums ? 2 * shape.vectors : shape.vectors;
    Dim allVectors = ceilDiv(p.columns, emit.width), blocks = ceilDiv(allVectors, vectors);
    emit.loop(blocks, [&](Dim turn) {
      // Every other trip runs backwards, and so starts with the panels that the caches still hold.
      Dim first = emit.nameIndex(turn + mod(trip, 2) * (blocks - 1 - 2 * turn), blocks) * vectors;
      Tile tile = methodFor(p, kernel.target, kernel.info).tile();
      for (int64_t row = 0; row < count; ++row)
        tile.rows.push_back({emit.at(left, row * statePitch)});
      // Vectors past the last one repeat it, and nothing reads their sums.
      for (int64_t j = 0; j < vectors; ++j)
        tile.columns.push_back(emit.at(weights, panelOffset(min(first + j, allVectors - 1), emit.width, p.pitch())));
      Values totals =
          tile.multiply(kernel, p.depth, p.depth, Values(count * vectors, emit.splat(emit.zero(sums.element))));
      for (int64_t row = 0; row < count; ++row)
        for (int64_t j = 0; j < vectors; ++j)
          emit.storeVector(sums, row * sumPitch + (first + j) * emit.width, totals[row * vectors + j]);
    });
  }

  /// Writes to layer `layer` of the loop's result number `number`, if the function returns that.
  void store(size_t number, Dim layer, const Index &index, Value value) {
    for (Value part : joined.getInputs()) {
      if (underlying(part) == r.loop->getResult(number)) {
        auto [buffer, offset] = kernel.placeOf({layer, index[0], index[1]});
        emit.store(buffer, offset, value);
      }
      layer = layer + shapeOf(part)[0];
    }
  }

  Kernel &kernel;
  Emitter &emit;
  Recurrence r;
  graph::ConcatOp joined;
  mlir::Block &body;
  const StoredProduct p;
  const TileShape shape;
  const Dim statePitch, sumPitch;
  const Buffer states, sums;
  Dim firstRow, rows; ///< Of the current task.
};

Variants configureRecurrence(mlir::func::FuncOp function, const Target &target) {
  return {
      {{{.packing = Packing::Constant}, {GeneratorId::Recurrence, lanesOf(elementOf(resultOf(function)), target)}}}};
}

/// The function returns a concat of the loop's results.
Launch generateRecurrence(Kernel &kernel) {
  std::optional<Recurrence> found = Recurrence::match(findAnchor(kernel.function));
  auto joined = kernel.result.getDefiningOp<graph::ConcatOp>();
  if (!found || !joined || joined.getAxis() != 0 ||
      shapeOf(joined).drop_front() != ArrayRef<Dim>{found->rows, found->columns} ||
      llvm::any_of(joined.getInputs(), [&](Value part) { return underlying(part).getDefiningOp() != found->loop; }))
    throw CompileError("the loop in @" + kernel.function.getName().str() +
                       " is not a recurrence that a kernel can run");
  return RecurrentLoops(kernel, *found, joined).generate();
}

} // namespace

const Generator kRecurrence{.matches = hasAnchor<graph::WhileOp>,
                            .configure = configureRecurrence,
                            .prepare = packAhead,
                            .emit = emitWith<generateRecurrence>};

} // namespace pliant::cpu
