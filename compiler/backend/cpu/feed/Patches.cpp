#include "compiler/backend/cpu/feed/Patches.h"

#include "compiler/backend/cpu/feed/Weights.h"

namespace pliant::cpu {

static int64_t groupRowsOf(const Tiling &at) {
  constexpr int64_t kEnough = 24;
  int64_t rows = at.tileRows == 1 ? 1 : std::min(kEnough, (at.mostTiles * at.tileRows).range().most);
  return *roundUp(std::max<int64_t>(rows, 1), at.emit.width).constant();
}

Patches::Patches(const Tiling &at) : at(at), groupRows(groupRowsOf(at)) {
  words = at.kernel.allocate(p.sum, roundUp(at.mostTiles * at.tileRows, groupRows) * groupSteps);
  columnSums = at.kernel.allocate(p.sum, lists * kListColumns * groupRows);
}

void Patches::transposeRows(RowFeed &left) {
  int64_t width = emit.width, vectors = groupRows / width;
  Dim rows = at.rowsInBlock();
  emit.loop(0, ceilDiv(rows, width), ceilDiv(at.mostTiles * at.tileRows, width), [&](Dim vector) {
    Buffer group = emit.at(words, floorDiv(vector, vectors) * groupSteps * groupRows + mod(vector, vectors) * width);
    // A tap's last square may spill into the next tap's place, which is written later.
    emit.loop(product(p.taps), [&](Dim tap) {
      auto runs = llvm::map_to_vector(llvm::seq(width), [&](int64_t lane) {
        Dim row = at.rowAt(at.block.firstTile * at.tileRows + min(vector * width + lane, rows - 1));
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

void Patches::multiply(const Buffer &sums) {
  int64_t width = emit.width;
  const Dot *dot = *llvm::find_if(allDots(), [&](const Dot *each) {
    return each->left == Format::U8 && each->add && each->availability.includes(at.kernel.target, width);
  });
  Buffer table = at.kernel.bufferOf(patchesParameter(at.kernel.function));
  auto indexAt = [&](Dim offset, Dim extent) {
    return emit.nameIndex(mlir::arith::ExtUIOp::create(emit.b, emit.b.getI64Type(), emit.load(table, offset)), extent);
  };
  Dim column = p.firstPanel(at.block.batch) * kPanel + at.block.columnBlock * at.tileColumns;
  Dim firstList = emit.nameIndex(floorDiv(column, kListColumns), countLists(p));
  Dim rows = at.rowsInBlock(), mostPatches = p.patches + 1;

  emit.loop(0, ceilDiv(rows, groupRows), ceilDiv(at.mostTiles * at.tileRows, groupRows), [&](Dim group) {
    Buffer ownWords = emit.at(words, group * groupSteps * groupRows);
    emit.loop(lists, [&](Dim list) {
      Buffer own = emit.at(columnSums, list * kListColumns * groupRows);
      for (int64_t offset = 0; offset < kListColumns * groupRows; offset += width)
        emit.storeVector(own, offset, emit.zero(p.sum));
      Dim begin = indexAt(min(firstList + list, countLists(p)), mostPatches);
      Dim end = indexAt(min(firstList + list + 1, countLists(p)), mostPatches);
      emit.loop(begin, end, mostPatches, [&](Dim patch) {
        Dim entry = countLists(p) + 1 + 2 * patch, place = indexAt(entry + 1, p.steps() * kListColumns);
        formula::Lanes weight{&emit.b, emit.splat(emit.load(table, entry))};
        Buffer from = emit.at(ownWords, emit.nameIndex(floorDiv(place, kListColumns), p.steps()) * groupRows);
        Buffer to = emit.at(own, emit.nameIndex(mod(place, kListColumns), kListColumns) * groupRows);
        for (int64_t row = 0; row < groupRows; row += width)
          emit.storeVector(
              to, row,
              dot->add({&emit.b, emit.loadVector(from, row)}, weight, {&emit.b, emit.loadVector(to, row)}).value);
      });
    });
    emit.loop(0, ceilDiv(min(rows - group * groupRows, groupRows), width), groupRows / width, [&](Dim vector) {
      emit.loop(at.tileVectors, [&](Dim j) {
        Values lines = llvm::map_to_vector(llvm::seq(width), [&](int64_t lane) {
          return emit.loadVector(columnSums,
                                 (mod(column, kListColumns) + j * width + lane) * groupRows + vector * width);
        });
        for (auto [lane, line] : llvm::enumerate(emit.transposeSquare(lines)))
          emit.storeVector(
              sums, (group * groupRows + vector * width + static_cast<int64_t>(lane)) * at.tileColumns + j * width,
              line);
      });
    });
  });
}

} // namespace pliant::cpu
