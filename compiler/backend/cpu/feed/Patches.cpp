#include "compiler/backend/cpu/feed/Patches.h"

#include "compiler/backend/cpu/feed/Weights.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace pliant::cpu {

using formula::Lanes;

static int64_t groupRowsOf(const Tiling &at) {
  constexpr int64_t kEnough = 24;
  int64_t rows = std::clamp<int64_t>((at.mostTiles * at.tileRows).range().most, 1, kEnough);
  return at.tileRows == 1 ? 1 : *roundUp(rows, at.emit.width).constant();
}

Patches::Patches(const Tiling &at) : at(at), groupRows(groupRowsOf(at)) {
  dot = *llvm::find_if(allDots(), [&](const Dot *each) {
    return each->left == Format::U8 && each->add && each->availability.includes(at.kernel.target, emit.width);
  });
  words = at.kernel.allocate(p.sum, roundUp(at.mostTiles * at.tileRows, groupRows) * groupSteps);
  columnSums = at.kernel.allocate(p.sum, roundUp(lists * groupRows, emit.width) * kListColumns);
}

void Patches::transposeRows(RowFeed &left) {
  int64_t width = emit.width, vectors = groupRows / width;
  Dim rows = at.rowsInBlock(), firstRow = at.block.firstTile * at.tileRows;
  if (at.tileRows == 1)
    return emit.loop(0, rows, at.mostTiles, [&](Dim row) {
      emit.loop(product(p.taps), [&](Dim tap) {
        Buffer run = left.storedRun(at.rowAt(firstRow + row), indexAt(tap, p.taps)).start;
        emit.vectorLoop(p.depth, 0, ceilDiv(p.depth, width), 1, [&](Dim step) {
          emit.store(words, row * groupSteps + tap * p.depth + step, emit.load(run, step));
        });
      });
    });
  emit.loop(0, ceilDiv(rows, width), ceilDiv(at.mostTiles * at.tileRows, width), [&](Dim vector) {
    Buffer group = emit.at(words, floorDiv(vector, vectors) * groupSteps * groupRows + mod(vector, vectors) * width);
    // A tap's last square may spill into the next tap's place, which is written later.
    emit.loop(product(p.taps), [&](Dim tap) {
      auto runs = llvm::map_to_vector(llvm::seq(width), [&](int64_t lane) {
        Dim row = at.rowAt(firstRow + min(vector * width + lane, rows - 1));
        return left.storedRun(row, indexAt(tap, p.taps)).start;
      });
      emit.loop(ceilDiv(p.depth, width), [&](Dim square) {
        Values lines = emit.atVector(p.depth, square, true, [&](Dim step) {
          return llvm::map_to_vector(runs, [&](const Buffer &run) { return emit.splat(emit.load(run, step)); });
        });
        for (auto [step, line] : llvm::enumerate(emit.transposeSquare(lines)))
          emit.storeVector(group, (tap * p.depth + square * width + static_cast<int64_t>(step)) * groupRows, line);
      });
    });
  });
}

void Patches::forEachPatch(llvm::function_ref<void(Dim, Dim, Lanes)> body) {
  Buffer table = at.kernel.bufferOf(patchesParameter(at.kernel.function));
  auto indexAt = [&](Dim offset, Dim extent) {
    return emit.nameIndex(mlir::arith::ExtUIOp::create(emit.b, emit.b.getI64Type(), emit.load(table, offset)), extent);
  };
  Dim first = emit.nameIndex(floorDiv(firstColumn(), kListColumns), countLists(p)), most = p.patches + 1;
  emit.loop(indexAt(first, most), indexAt(min(first + lists, countLists(p)), most), most, [&](Dim patch) {
    Dim entry = countLists(p) + 1 + 2 * patch, place = indexAt(entry + 1, p.steps() * kColumnCycle);
    body(emit.nameIndex(floorDiv(place, kColumnCycle), p.steps()),
         emit.nameIndex(mod(place - first * kListColumns, kColumnCycle), lists * kListColumns),
         {&emit.b, emit.splat(emit.load(table, entry))});
  });
}

void Patches::multiply(const Buffer &sums) {
  emit.loop(0, ceilDiv(at.rowsInBlock(), groupRows), ceilDiv(at.mostTiles * at.tileRows, groupRows), [&](Dim group) {
    emit.loop(ceilDiv(lists * kListColumns * groupRows, kListColumns * emit.width), [&](Dim part) {
      for (int64_t vector = 0; vector < kListColumns; ++vector)
        emit.storeVector(columnSums, (part * kListColumns + vector) * emit.width, emit.zero(p.sum));
    });
    if (at.tileRows == 1)
      multiplyOneRow(group, sums);
    else
      multiplyGroup(group, sums);
  });
}

void Patches::multiplyOneRow(Dim row, const Buffer &sums) {
  forEachPatch([&](Dim step, Dim column, Lanes weight) {
    Lanes product =
        dot->add({&emit.b, emit.splat(emit.load(words, row * groupSteps + step))}, weight, weight.constant(0));
    Lanes own{&emit.b, mlir::LLVM::ExtractElementOp::create(emit.b, product.value, emit.constant(0))};
    emit.store(columnSums, column, (own + Lanes{&emit.b, emit.load(columnSums, column)}).value);
  });
  for (int64_t column = 0; column < at.tileColumns; column += emit.width)
    emit.storeVector(sums, row * at.tileColumns + column,
                     emit.loadVector(columnSums, mod(firstColumn(), kListColumns) + column));
}

void Patches::multiplyGroup(Dim group, const Buffer &sums) {
  int64_t width = emit.width, most = groupRows / width;
  Dim vectors = emit.nameIndex(ceilDiv(min(at.rowsInBlock() - group * groupRows, groupRows), width), most + 1);
  auto withVectors = [&](int64_t count) {
    forEachPatch([&](Dim step, Dim column, Lanes weight) {
      Buffer from = emit.at(words, (group * groupSteps + step) * groupRows),
             to = emit.at(columnSums, column * groupRows);
      for (int64_t row = 0; row < count * width; row += width)
        emit.storeVector(
            to, row,
            dot->add({&emit.b, emit.loadVector(from, row)}, weight, {&emit.b, emit.loadVector(to, row)}).value);
    });
  };
  emit.when(emit.isNonNegative(1 - vectors), [&] { withVectors(1); }, [&] { withVectors(most); });
  emit.loop(0, vectors, most, [&](Dim vector) {
    emit.loop(at.tileVectors, [&](Dim j) {
      Dim column = mod(firstColumn(), kListColumns) + j * width, row = group * groupRows + vector * width;
      Values lines = llvm::map_to_vector(llvm::seq(width), [&](int64_t lane) {
        return emit.loadVector(columnSums, (column + lane) * groupRows + vector * width);
      });
      for (auto [lane, line] : llvm::enumerate(emit.transposeSquare(lines)))
        emit.storeVector(sums, (row + static_cast<int64_t>(lane)) * at.tileColumns + j * width, line);
    });
  });
}

} // namespace pliant::cpu
