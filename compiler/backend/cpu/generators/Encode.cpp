// graph.encode, a row at a time: one pass rotates it into scratch and finds its greatest magnitude, and one rounds it.
#include "compiler/analysis/Bytes.h"
#include "compiler/backend/cpu/emit/Formula.h"
#include "compiler/backend/cpu/generators/Generators.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace pliant::cpu {
namespace {

using formula::Lanes;
using graph::EncodeOp;

/// The step of the Hadamard transform that combines lanes `distance` apart.
Lanes butterfly(Lanes x, int64_t width, int64_t distance) {
  mlir::ImplicitLocOpBuilder &b = *x.builder;
  SmallVector<int64_t> partners;
  SmallVector<float> signs;
  for (int64_t lane = 0; lane < width; ++lane) {
    partners.push_back(lane ^ distance);
    signs.push_back(lane & distance ? -1 : 1);
  }
  auto sign = mlir::DenseElementsAttr::get(cast<mlir::VectorType>(x.value.getType()), ArrayRef(signs));
  return fma(x, Lanes{&b, mlir::arith::ConstantOp::create(b, sign)},
             Lanes{&b, mlir::vector::ShuffleOp::create(b, x.value, x.value, partners)});
}

/// The steps go from near to far at every width, so all targets give the same bits.
void rotate(llvm::MutableArrayRef<Lanes> run, int64_t width) {
  for (Lanes &vector : run)
    for (int64_t distance = 1; distance < width; distance *= 2)
      vector = butterfly(vector, width, distance);
  for (size_t distance = 1; distance < run.size(); distance *= 2)
    for (size_t low = 0; low < run.size(); ++low)
      if ((low & distance) == 0)
        std::tie(run[low], run[low + distance]) =
            std::pair(run[low] + run[low + distance], run[low] - run[low + distance]);
}

/// The bits of a row's scale, from those of its greatest magnitude. It is a normal number, so its inverse is finite.
Lanes scaleFor(Lanes most) {
  constexpr double kLeastNormal = 0x00800000, kNan = 0x7FC00000, kLowerHalf = 0xFFFF;
  Lanes exact = most.convert<mlir::arith::BitcastOp>(most.builder->getF32Type()) / EncodeOp::kMostCode;
  return (atMost(atLeast(exact.bits(), kLeastNormal), kNan) + kLowerHalf) >> 16 << 16;
}

} // namespace

Launch generateEncode(Kernel &kernel, EncodeOp op) {
  Emitter &emit = kernel.emit;
  mlir::ImplicitLocOpBuilder &b = emit.b;
  const int64_t width = emit.width, length = *shapeOf(op.getInput()).back().constant(),
                rotation = op.getRotationAttr().getInt(), vectorsInRun = rotation / width;
  const Buffer rotated = kernel.allocate(b.getF32Type(), length);

  Dim tasks = kernel.forEachTask(shapeOf(op).drop_back(), [&](Index index) {
    index.push_back(0);
    // Magnitudes are compared as integers, among which a NaN is the greatest.
    Value none = emit.splat(emit.zero(b.getI32Type()));
    Values most = emit.loop(0, length / rotation, length / rotation, none, [&](Dim number, ValueRange before) {
      SmallVector<Lanes> run;
      for (int64_t vector = 0; vector < vectorsInRun; ++vector)
        run.push_back({&b, emit.atVector(length, number * vectorsInRun + vector, false, [&](Dim position) {
                         index.back() = position;
                         return Values{emit.splat(kernel.element(op.getInput(), index))};
                       })[0]});
      rotate(run, width);
      Lanes greatest{&b, before[0]};
      for (auto [vector, each] : llvm::enumerate(run)) {
        emit.storeVector(rotated, number * rotation + static_cast<int64_t>(vector) * width, each.value);
        greatest = atLeast(greatest, abs(each).bits());
      }
      return Values{greatest.value};
    });
    auto greater = [&](Value x, Value y) { return atLeast(Lanes{&b, x}, Lanes{&b, y}).value; };
    Lanes bits = scaleFor({&b, emit.foldLanes(most[0], greater)});
    Lanes scale = bits.convert<mlir::arith::BitcastOp>(b.getF32Type());
    Lanes factor{&b, emit.splat((scale.constant(1) / scale).value)};

    index.back() = 0;
    auto [result, start] = kernel.placeOf(index);
    const Buffer row = emit.at(result, start);
    // Adding this leaves the nearest integer, and the zero point, in a float's lowest bits.
    constexpr double kRounder = kRoundingAddend + EncodeOp::kZero;
    emit.loop(length / rotation, [&](Dim number) {
      for (int64_t vector = 0; vector < vectorsInRun; ++vector) {
        Dim position = number * rotation + vector * width;
        Lanes code = fma(Lanes{&b, emit.loadVector(rotated, position)}, factor, kRounder).bits();
        emit.storeVector(row, position, code.convert<mlir::arith::TruncIOp>(b.getI8Type()).value);
      }
    });
    const Buffer trailer = asWords(emit.at(row, length));
    for (int64_t word = 0; word < EncodeOp::kTrailer / 4; word += width)
      emit.storeVector(trailer, word, none);
    emit.store(trailer, 0, (bits >> 16).value);
  });
  constexpr int64_t kCyclesPerVector = 6, kCyclesPerRow = 50;
  return {tasks, tasks * (length / width * kCyclesPerVector + kCyclesPerRow)};
}

} // namespace pliant::cpu
