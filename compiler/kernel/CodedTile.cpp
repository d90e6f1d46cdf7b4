#include "compiler/kernel/CodedTile.h"

#include "compiler/ir/Levels.h"
#include "compiler/kernel/ByteDot.h"
#include "compiler/kernel/Codes.h"
#include "compiler/kernel/Sums.h"
#include "compiler/support/Error.h"

namespace pliant::kernel {
namespace {

namespace arith = mlir::arith;

static_assert(Coding::kColumns == kPanel);

} // namespace

bool CodedTile::roundsRows(const Product &p) {
  auto unpack = p.weights.getDefiningOp<graph::UnpackOp>();
  auto matmul = dyn_cast<graph::MatmulOp>(p.op);
  return unpack && !levelsOf(unpack) && matmul &&
         std::cmp_equal(matmul.getRounding().value_or(0), Coding(unpack).block);
}

bool CodedTile::suits(const Product &p, const LoweringConfig &config) {
  if (roundsRows(p) && config.packing != Packing::None)
    throw CompileError("illegal compilation_info: a matmul that rounds its rows needs packing = none");
  return isa<graph::MatmulOp>(p.op) && p.weights.getDefiningOp<graph::UnpackOp>() && config.packing == Packing::None;
}

CodedTile::CodedTile(Kernel &kernel, const Product &p, Dim mostRows)
    : kernel(kernel), emit(kernel.emit), p(p), op(p.weights.getDefiningOp<graph::UnpackOp>()), coding(op),
      mostRows(mostRows) {
  for (Value operand : op->getOperands())
    streams.push_back({operand, streams.empty() ? coding.lines : coding.blocks});
  if (!roundsRows(p))
    return;
  bytes = kernel.allocate(emit.b.getI8Type(), mostRows * p.depth);
  rowScales = kernel.allocate(emit.b.getF32Type(), mostRows * coding.blocks);
  corrections =
      kernel.allocate(op.getZeros() ? Type(emit.b.getF32Type()) : emit.b.getI32Type(), mostRows * coding.blocks);
}

void CodedTile::enter(ArrayRef<Dim> batchIndex, Dim first, Dim count, Dim firstVector) {
  batch = Index(batchIndex);
  firstRow = first;
  rows = count;
  int64_t vectors = kernel.config.registerTile[1];
  for (Stream &stream : streams) {
    Buffer whole = stream.tensor == op.getCodes() ? kernel.wordsOf(stream.tensor) : kernel.bufferOf(stream.tensor);
    auto at = [&](Dim vector) {
      return emit.at(whole,
                     p.firstPanel(batch) * stream.steps * kPanel + panelOffset(vector, emit.width, stream.steps));
    };
    stream.tile.columns.clear();
    stream.next.clear();
    // Vectors past the last one repeat it, and the epilogue leaves them out.
    for (int64_t j = 0; j < vectors; ++j)
      stream.tile.columns.push_back(at(min(firstVector + j, ceilDiv(p.columns, emit.width) - 1)));
    for (int64_t j = 0; j < vectors; j += kPanel / emit.width)
      stream.next.push_back(at(firstVector + vectors + j));
  }
  if (!roundsRows(p))
    return;
  // The halves of a pair have the same rows.
  Element source = skipViews({p.left, p.leftIndex(batch, 0, {}, 0)});
  kernel.prepareOnce(offsetOf(source.index, shapeOf(source.tensor)) * p.rows + first, [&] {
    emit.loop(0, count, mostRows,
              [&](Dim row) { emit.loop(coding.blocks, [&](Dim number) { roundBlock(row, number); }); });
  });
}

Value CodedTile::left(Dim row, Dim step) {
  return kernel.element(p.left, p.leftIndex(batch, emit.nameIndex(firstRow + row, p.rows), {}, step));
}

/// Magnitudes are compared as integers, so that a NaN is the greatest, and reaches the sums through the scale.
void CodedTile::roundBlock(Dim row, Dim number) {
  Type f32 = emit.b.getF32Type();
  int64_t count = coding.block / emit.width;
  Vectors parts;
  for (int64_t part = 0; part < count; ++part)
    parts.push_back(lanes(
        emit.atVector(p.depth, number * count + part, false, [&](Dim step) { return Values{left(row, step)}; })[0]));
  auto greater = [&](Value a, Value c) -> Value { return arith::MaxSIOp::create(emit.b, a, c); };
  Value greatest = abs(parts[0]).bits().value;
  for (Lanes part : llvm::drop_begin(parts))
    greatest = greater(greatest, abs(part).bits().value);
  Lanes most = Lanes{&emit.b, emit.foldLanes(greatest, greater)}.convert<arith::BitcastOp>(f32);
  Lanes factor = lanes(atMost(most.constant(INT8_MAX) / most, std::numeric_limits<float>::max()).value);

  // Adding this leaves the nearest integer in the lowest bits.
  constexpr double kRounder = 0x1.8p23;
  Lanes sums = lanes(emit.zero(emit.b.getI32Type()));
  for (auto [part, x] : llvm::enumerate(parts)) {
    Lanes code = fma(x, factor, kRounder).bits() - x.constant(kRounder).bits();
    emit.storeVector(bytes, row * p.depth + number * coding.block + static_cast<int64_t>(part) * emit.width,
                     code.convert<arith::TruncIOp>(emit.b.getI8Type()).value);
    sums = sums + code;
  }
  Lanes sum{&emit.b,
            emit.foldLanes(sums.value, [&](Value a, Value c) -> Value { return arith::AddIOp::create(emit.b, a, c); })};
  Lanes scale = most * (1.0 / INT8_MAX);
  Lanes correction =
      op.getZeros() ? (-sum).convert<arith::SIToFPOp>(f32) * scale : sum * -static_cast<double>(op.getZero());
  emit.store(rowScales, row * coding.blocks + number, scale.value);
  emit.store(corrections, row * coding.blocks + number, correction.value);
}

Values CodedTile::multiply(Dim first, int64_t count) {
  if (kernel.config.prefetch == Prefetch::Right)
    for (Stream &stream : streams)
      stream.tile.fetchShare(emit, stream.next, stream.steps, first, count, rows);
  Values zeros(count * kernel.config.registerTile[1], emit.splat(emit.zero(emit.b.getF32Type())));
  auto addBlocks = [&](Dim from, Dim to, ValueRange start) {
    return emit.loop(from, to, coding.blocks, start, [&](Dim number, ValueRange totals) {
      return roundsRows(p) ? addBytes(number, first, count, totals) : addFloats(number, first, count, totals);
    });
  };
  // A block of bytes is summed in integers, and so is one term.
  int64_t terms = roundsRows(p) ? 1 : coding.block;
  return sumInBlocks(emit, 0, coding.blocks, coding.blocks, llvm::divideCeilSigned(kLongestSum, terms), zeros,
                     addBlocks);
}

CodedTile::Vectors CodedTile::read(const Stream &stream, Dim step) {
  return llvm::map_to_vector(stream.tile.readColumns(kernel, step), [&](Value vector) { return lanes(vector); });
}

Values CodedTile::forLines(Dim number, ValueRange sums, LineBody body) {
  // A line of floats is eight steps already.
  int64_t lines = coding.block / coding.rowsInLine();
  int64_t copies =
      std::min(lines, static_cast<int64_t>(llvm::bit_floor<uint64_t>(kernel.config.unroll)) * (roundsRows(p) ? 4 : 1));
  return emit.loop(0, lines / copies, lines / copies, sums, [&](Dim trip, Values values) {
    for (int64_t copy = 0; copy < copies; ++copy) {
      Dim line = number * lines + trip * copies + copy;
      body(line * coding.rowsInLine(), read(streams[0], line), values);
    }
    return values;
  });
}

Values CodedTile::addBytes(Dim number, Dim first, int64_t count, Values totals) {
  int64_t vectors = kernel.config.registerTile[1];
  auto ofRow = [&](const Buffer &table, int64_t row) {
    return lanes(emit.load(table, (first + row) * coding.blocks + number));
  };
  Values sums;
  for (int64_t row = 0; row < count; ++row)
    sums.append(vectors, op.getZeros() ? emit.splat(emit.zero(emit.b.getI32Type())) : ofRow(corrections, row).value);
  sums = forLines(number, sums, [&](Dim step, const Vectors &words, Values &values) {
    for (unsigned shift = 0; shift < 8; shift += coding.bits) {
      Vectors codes = llvm::map_to_vector(
          words, [&](Lanes word) { return coding.bits == 8 ? word : (word >> shift) & 0x0f0f0f0f; });
      for (int64_t row = 0; row < count; ++row) {
        Dim offset = (first + row) * p.depth + step + shift / coding.bits * kBytesInWord;
        Value four = emit.splat(emit.load(asWords(bytes), floorDiv(offset, kBytesInWord)));
        for (int64_t j = 0; j < vectors; ++j)
          values[row * vectors + j] =
              dotBytes(kernel, codes[j].value, four, values[row * vectors + j], coding.bits < 8);
      }
    }
  });
  Vectors scales = read(streams[1], number), zeros = op.getZeros() ? read(streams[2], number) : Vectors();
  for (int64_t row = 0; row < count; ++row)
    for (int64_t j = 0; j < vectors; ++j) {
      Lanes sum = lanes(sums[row * vectors + j]).convert<arith::SIToFPOp>(emit.b.getF32Type()) * ofRow(rowScales, row);
      if (op.getZeros())
        sum = fma(zeros[j], ofRow(corrections, row), sum);
      totals[row * vectors + j] = fma(sum, scales[j], lanes(totals[row * vectors + j])).value;
    }
  return totals;
}

Values CodedTile::addFloats(Dim number, Dim first, int64_t count, ValueRange totals) {
  int64_t vectors = kernel.config.registerTile[1];
  Vectors scales = read(streams[1], number);
  Vectors offsets = op.getZeros() ? read(streams[2], number)
                                  : Vectors(vectors, scales[0].constant(static_cast<double>(op.getZero())));
  for (auto [offset, scale] : llvm::zip(offsets, scales))
    offset = -offset * scale;
  return forLines(number, totals, [&](Dim step, const Vectors &words, Values &values) {
    for (int64_t field = 0; field < coding.rowsInLine(); ++field) {
      Vectors weights;
      for (auto [word, scale, offset] : llvm::zip(words, scales, offsets)) {
        Lanes code = valueOfCode(kernel, op, word >> coding.shiftOf(field).constant().value());
        weights.push_back(fma(code, scale, offset));
      }
      for (int64_t row = 0; row < count; ++row) {
        Lanes x = lanes(left(first + row, step + field));
        for (int64_t j = 0; j < vectors; ++j)
          values[row * vectors + j] = fma(x, weights[j], lanes(values[row * vectors + j])).value;
      }
    }
  });
}

} // namespace pliant::kernel
