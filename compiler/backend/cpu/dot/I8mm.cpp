// Arm's i8mm. Its `usmmla` multiplies two rows of eight bytes by two columns of eight, into a 2x2 block of sums: twice
// the work of a dot product. It reads the same panels as every other instruction, since one zip makes its columns from
// two steps.
#include "compiler/backend/cpu/dot/Tile.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace pliant::cpu {
namespace {

using formula::Lanes;

Lanes call(const std::string &instruction, Lanes u, Lanes s, Lanes sums) {
  return callIntrinsic("aarch64.neon." + instruction, sums.value.getType(), {sums, bytesOf(u), bytesOf(s)});
}

Lanes addStep(Lanes u, Lanes s, Lanes sums) { return call("usdot", u, s, sums); }

/// Turns the sums of each pair of rows into 2x2 blocks, or back: the first row's place has the left block.
Values exchangeHalves(mlir::ImplicitLocOpBuilder &b, Values sums, size_t vectors) {
  for (size_t first = 0; first + 2 * vectors <= sums.size(); first += 2 * vectors)
    for (size_t upper = first; upper < first + vectors; ++upper) {
      Value a = sums[upper], c = sums[upper + vectors];
      sums[upper] = mlir::vector::ShuffleOp::create(b, a, c, ArrayRef<int64_t>{0, 1, 4, 5});
      sums[upper + vectors] = mlir::vector::ShuffleOp::create(b, a, c, ArrayRef<int64_t>{2, 3, 6, 7});
    }
  return sums;
}

Values addPairsOfSteps(Kernel &kernel, const Tile &tile, Dim first, Dim trips, Dim mostTrips, ValueRange start) {
  Emitter &emit = kernel.emit;
  size_t vectors = tile.columns.size();
  auto lanes = [&](Value value) { return Lanes{&emit.b, value}; };
  auto shuffle = [&](Value a, Value c, ArrayRef<int64_t> order) {
    return lanes(mlir::vector::ShuffleOp::create(emit.b, a, c, order));
  };
  Values blocks = emit.loop(0, trips, mostTrips, exchangeHalves(emit.b, start, vectors), [&](Dim trip, Values sums) {
    Dim step = first + 2 * trip;
    Values early = tile.readColumns(kernel, step), late = tile.readColumns(kernel, step + 1);
    // Each row's two words, twice over.
    auto rows = llvm::map_to_vector(tile.rows, [&](const Tile::Run &row) {
      Value both = emit.load({emit.at(row.start, step).pointer, emit.b.getI64Type()}, 0);
      return regroup(lanes(mlir::vector::BroadcastOp::create(emit.b, mlir::VectorType::get(2, both.getType()), both)),
                     emit.b.getI32Type())
          .value;
    });
    for (size_t j = 0; j < vectors; ++j) {
      std::array columns{shuffle(early[j], late[j], {0, 4, 1, 5}), shuffle(early[j], late[j], {2, 6, 3, 7})};
      for (size_t row = 0; row < (rows.size() & ~1U); ++row) {
        Value &block = sums[row * vectors + j];
        block =
            call("usmmla", shuffle(rows[row & ~1U], rows[row | 1], {0, 1, 4, 5}), columns[row % 2], lanes(block)).value;
      }
      // A row without a partner takes its steps one by one.
      if (Value last = rows.back(); rows.size() % 2 != 0) {
        Value &own = sums[sums.size() - vectors + j];
        Lanes half = addStep(shuffle(last, last, {0, 0, 0, 0}), lanes(early[j]), lanes(own));
        own = addStep(shuffle(last, last, {1, 1, 1, 1}), lanes(late[j]), half).value;
      }
    }
    return sums;
  });
  return exchangeHalves(emit.b, blocks, vectors);
}

} // namespace

extern const Dot kI8mm{.name = "i8mm",
                       .availability = {"i8mm", {4, 4}},
                       .left = Format::U8,
                       .right = Format::I8,
                       .add = addStep,
                       .time = 1,
                       .unroll = 2,
                       .addTrips = addPairsOfSteps};

} // namespace pliant::cpu
