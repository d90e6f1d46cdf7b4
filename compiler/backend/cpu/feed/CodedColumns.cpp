// The feeds for a matmul whose weights stay coded in memory, and are expanded in registers. The whole sum is one pass:
//
//   for each block of steps, which share a scale
//     for each line of codes: take its fields apart, and multiply each by every row
#include "compiler/backend/cpu/emit/Codes.h"
#include "compiler/backend/cpu/emit/Sums.h"
#include "compiler/backend/cpu/feed/Feed.h"
#include "compiler/ir/Encoding.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace pliant::cpu {
namespace {

namespace arith = mlir::arith;
using formula::Lanes;
using Vectors = SmallVector<Lanes>;

static_assert(Coding::kColumns == kPanel);

class Coded : public ColumnFeed {
public:
  /// A block is `terms` terms of a sum, and a trip of the loop takes `lines` lines unless it is unrolled further.
  Coded(const Tiling &at, int64_t terms, int64_t lines) : ColumnFeed(at), blockTerms(terms), tripLines(lines) {
    for (Value operand : op->getOperands())
      streams.push_back({operand, streams.empty() ? coding.lines : coding.blocks});
  }

  int64_t longestPass() const override { return p.depth.range().most; }

  void enterPass() override {
    Dim first = at.block.columnBlock * vectors;
    for (Stream &stream : streams) {
      Buffer whole = stream.tensor == op.getCodes() ? kernel.wordsOf(stream.tensor) : kernel.bufferOf(stream.tensor);
      auto startOf = [&](Dim vector) {
        return emit.at(whole, p.firstPanel(at.block.batch) * stream.steps * kPanel +
                                  panelOffset(vector, emit.width, stream.steps));
      };
      stream.tile.columns.clear();
      stream.next.clear();
      // Vectors past the last one repeat it, and the epilogue leaves them out.
      for (int64_t j = 0; j < vectors; ++j)
        stream.tile.columns.push_back(startOf(min(first + j, at.vectors - 1)));
      for (int64_t j = 0; j < vectors; j += kPanel / emit.width)
        stream.next.push_back(startOf(first + vectors + j));
    }
  }

  Values multiply(Dim first, int64_t count, Multiply) override {
    if (kernel.config.prefetch == Prefetch::Right)
      for (Stream &stream : streams)
        stream.tile.fetchShare(emit, stream.next, stream.steps, first, count, at.rowsInBlock());
    Values zeros(count * vectors, emit.splat(emit.zero(p.sum)));
    auto addBlocks = [&](Dim from, Dim to, ValueRange start) {
      return emit.loop(from, to, coding.blocks, start,
                       [&](Dim number, ValueRange totals) { return addBlock(number, first, count, totals); });
    };
    return sumInBlocks(emit, 0, coding.blocks, coding.blocks, llvm::divideCeilSigned(kLongestSum, blockTerms), zeros,
                       addBlocks);
  }

protected:
  /// One of the operands of the unpack: where each vector of columns starts in it.
  struct Stream {
    Value tensor;
    int64_t steps;
    Tile tile;
    SmallVector<Buffer> next;
  };

  virtual Values addBlock(Dim number, Dim first, int64_t count, Values totals) = 0;

  Lanes lanes(Value value) { return {&emit.b, emit.splat(value)}; }
  Value left(Dim row, Dim step) {
    return kernel.element(
        p.left, p.leftIndex(at.block.batch, emit.nameIndex(at.block.firstTile * at.tileRows + row, p.rows), {}, step));
  }

  Vectors read(const Stream &stream, Dim step) {
    return llvm::map_to_vector(stream.tile.readColumns(kernel, step), [&](Value vector) { return lanes(vector); });
  }

  /// `body` takes a line's first step and its words, and updates the sums. `endTrip` follows each `tripLines` lines, or
  /// fewer.
  Values forLines(Dim number, ValueRange sums, llvm::function_ref<void(Dim, const Vectors &, Values &)> body,
                  llvm::function_ref<void(Values &)> endTrip = nullptr) {
    int64_t lines = coding.block / coding.rowsInLine();
    int64_t copies = std::min(lines, static_cast<int64_t>(llvm::bit_floor<uint64_t>(kernel.config.unroll)) * tripLines);
    return emit.loop(0, lines / copies, lines / copies, sums, [&](Dim trip, Values values) {
      for (int64_t copy = 0; copy < copies; ++copy) {
        Dim line = number * lines + trip * copies + copy;
        body(line * coding.rowsInLine(), read(streams[0], line), values);
        if (endTrip && ((copy + 1) % tripLines == 0 || copy + 1 == copies))
          endTrip(values);
      }
      return values;
    });
  }

  graph::UnpackOp op = p.weights.getDefiningOp<graph::UnpackOp>();
  const Coding coding{op};
  const double zero = static_cast<double>(op.getEncoding().getZero());
  const int64_t vectors = at.tileVectors, blockTerms, tripLines;
  SmallVector<Stream, 3> streams; ///< Codes, scales, and perhaps zero points.
};

/// Each code becomes the float that it stands for. A line of those is eight steps already.
class AsFloats : public Coded {
public:
  explicit AsFloats(const Tiling &at) : Coded(at, Coding(at.p.weights.getDefiningOp<graph::UnpackOp>()).block, 1) {}

private:
  Values addBlock(Dim number, Dim first, int64_t count, Values totals) override {
    Vectors scales = read(streams[1], number);
    Vectors offsets = op.getZeros() ? read(streams[2], number) : Vectors(vectors, scales[0].constant(zero));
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
};

/// Each thread first makes bytes of its rows. A block's sum is then one of byte products, and is scaled once.
class AsBytes : public Coded {
public:
  /// A trip has as many steps of small codes as can be summed in 16 bits.
  explicit AsBytes(const Tiling &at)
      : Coded(at, 1, at.method.dot->shortSteps > 0 ? at.method.dot->shortSteps / 2 : 4) {}

  void enterPass() override {
    Coded::enterPass();
    // The halves of a pair have the same rows.
    Element source = skipViews({p.left, p.leftIndex(at.block.batch, 0, {}, 0)});
    kernel.prepareOnce(offsetOf(source.index, shapeOf(source.tensor)) * p.rows + at.block.firstTile * at.tileRows, [&] {
      emit.loop(0, at.rowsInBlock(), mostRows,
                [&](Dim row) { emit.loop(coding.blocks, [&](Dim number) { roundBlock(row, number); }); });
    });
  }

private:
  /// Widened codes come as the even bytes of a word, and then the odd.
  Lanes inOrderOfCodes(Lanes x) {
    SmallVector<int64_t> order;
    for (int64_t first = 0; first < emit.width; first += kBytesInWord)
      order.append({first, first + 2, first + 1, first + 3});
    return widens ? lanes(mlir::vector::ShuffleOp::create(emit.b, x.value, x.value, order)) : x;
  }

  /// A line of words is two steps of the instruction, unless that takes bytes as they are.
  Lanes codesOf(Lanes words, unsigned step) {
    if (widens)
      return regroup(step == 0 ? shortsOf(words) & UINT8_MAX : shortsOf(words) >> 8, words.element());
    return coding.bits == 8 ? words : (words >> (4 * step)) & 0x0f0f0f0f;
  }

  /// Adds a block's products to `sums`.
  Values multiplyBlock(Dim number, Dim first, int64_t count, const Values &sums) {
    SmallVector<std::optional<Lanes>> shorts(sums.size());
    auto addLine = [&](Dim term, const Vectors &words, Values &values) {
      for (unsigned step = 0; step < (widens || coding.bits == 4 ? 2U : 1U); ++step) {
        Vectors codes = llvm::map_to_vector(words, [&](Lanes word) { return codesOf(word, step); });
        for (int64_t row = 0; row < count; ++row) {
          Buffer own = asWords(emit.at(bytes, (first + row) * p.depth + term));
          Lanes x = lanes(emit.load(own, step));
          for (int64_t j = 0, each = row * vectors; j < vectors; ++j, ++each)
            if (tile.dot->shortSteps > 0)
              shorts[each] = addPairs(codes[j], x, shorts[each]);
            else
              values[each] = tile.dot->add(codes[j], x, lanes(values[each])).value;
        }
      }
    };
    return forLines(number, sums, addLine, [&](Values &values) {
      for (auto [value, own] : llvm::zip_equal(values, shorts))
        if (own)
          value = (lanes(value) + widenPairs(*std::exchange(own, std::nullopt))).value;
    });
  }

  /// Magnitudes are compared as integers, so that a NaN is the greatest, and reaches the sums through the scale.
  void roundBlock(Dim row, Dim number) {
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
                       inOrderOfCodes(code).convert<arith::TruncIOp>(bytes.element).value);
      sums = sums + code;
    }
    Lanes sum{&emit.b, emit.foldLanes(sums.value,
                                      [&](Value a, Value c) -> Value { return arith::AddIOp::create(emit.b, a, c); })};
    Lanes scale = most * (1.0 / INT8_MAX);
    Lanes correction = op.getZeros() ? (-sum).convert<arith::SIToFPOp>(f32) * scale : sum * -zero;
    emit.store(rowScales, row * coding.blocks + number, scale.value);
    emit.store(corrections, row * coding.blocks + number, correction.value);
  }

  Values addBlock(Dim number, Dim first, int64_t count, Values totals) override {
    auto ofRow = [&](const Buffer &table, int64_t row) {
      return lanes(emit.load(table, (first + row) * coding.blocks + number));
    };
    Values sums;
    for (int64_t row = 0; row < count; ++row)
      sums.append(vectors, op.getZeros() ? emit.splat(emit.zero(emit.b.getI32Type())) : ofRow(corrections, row).value);
    sums = multiplyBlock(number, first, count, sums);
    Vectors scales = read(streams[1], number), zeros = op.getZeros() ? read(streams[2], number) : Vectors();
    for (int64_t row = 0; row < count; ++row)
      for (int64_t j = 0; j < vectors; ++j) {
        Lanes sum =
            lanes(sums[row * vectors + j]).convert<arith::SIToFPOp>(emit.b.getF32Type()) * ofRow(rowScales, row);
        if (op.getZeros())
          sum = fma(zeros[j], ofRow(corrections, row), sum);
        totals[row * vectors + j] = fma(sum, scales[j], lanes(totals[row * vectors + j])).value;
      }
    return totals;
  }

  const bool widens = tile.dot->left == Format::I16;
  const Dim mostRows = at.mostTiles * at.tileRows;
  /// Of the rounded rows: their bytes, and for each block its scale and what its zero point takes from a sum.
  const Buffer bytes = kernel.allocate(emit.b.getIntegerType(widens ? 16 : 8), mostRows *p.depth),
               rowScales = kernel.allocate(p.sum, mostRows *coding.blocks),
               corrections = kernel.allocate(op.getZeros() ? p.sum : emit.b.getI32Type(), mostRows *coding.blocks);
};

} // namespace

std::unique_ptr<ColumnFeed> feedCodes(const Tiling &at) {
  if (multipliesCodes(at.p))
    return std::make_unique<AsBytes>(at);
  return std::make_unique<AsFloats>(at);
}

} // namespace pliant::cpu
