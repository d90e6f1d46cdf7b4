// The feeds for a matmul whose weights stay coded in memory, and are expanded in registers. The whole sum is one pass:
//
//   for each block of steps, which share a scale
//     for each line of codes: take its fields apart, and multiply each by every row
#include "compiler/backend/cpu/emit/Codes.h"
#include "compiler/backend/cpu/emit/Sums.h"
#include "compiler/backend/cpu/feed/Feed.h"
#include "compiler/ir/Encoding.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

namespace pliant::cpu {
namespace {

namespace arith = mlir::arith;
using formula::Lanes;
using Vectors = SmallVector<Lanes>;

static_assert(Coding::kColumns == kPanel);

class Coded : public ColumnFeed {
public:
  /// A block is `terms` terms of a sum.
  Coded(const Tiling &at, int64_t terms) : ColumnFeed(at), blockTerms(terms) {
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

  /// Over `count` lines from `first` on, in trips of `tripLines` lines unless the configuration unrolls further.
  Values forLines(Dim first, int64_t count, int64_t tripLines, ValueRange sums,
                  llvm::function_ref<void(Dim, Values &)> body) {
    int64_t copies = std::gcd(count, static_cast<int64_t>(llvm::bit_floor<uint64_t>(kernel.config.unroll)) * tripLines);
    return emit.loop(0, count / copies, count / copies, sums, [&](Dim trip, Values values) {
      for (int64_t copy = 0; copy < copies; ++copy)
        body(first + trip * copies + copy, values);
      return values;
    });
  }

  graph::UnpackOp op = p.weights.getDefiningOp<graph::UnpackOp>();
  const Coding coding{op};
  const double zero = static_cast<double>(op.getEncoding().getZero());
  const int64_t vectors = at.tileVectors, blockTerms, blockLines = coding.block / coding.rowsInLine();
  SmallVector<Stream, 3> streams; ///< Codes, scales, and perhaps zero points.
};

/// Each code becomes the float that it stands for. A line of those is eight steps already.
class AsFloats : public Coded {
public:
  explicit AsFloats(const Tiling &at) : Coded(at, Coding(at.p.weights.getDefiningOp<graph::UnpackOp>()).block) {}

private:
  Values addBlock(Dim number, Dim first, int64_t count, Values totals) override {
    Vectors scales = read(streams[1], number);
    Vectors offsets = op.getZeros() ? read(streams[2], number) : Vectors(vectors, scales[0].constant(zero));
    for (auto [offset, scale] : llvm::zip(offsets, scales))
      offset = -offset * scale;
    return forLines(number * blockLines, blockLines, 1, totals, [&](Dim line, Values &values) {
      Dim step = line * coding.rowsInLine();
      Vectors words = read(streams[0], line);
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
  explicit AsBytes(const Tiling &at) : Coded(at, 1) {}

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

  Lanes codesOf(Lanes words, unsigned step) {
    if (widens)
      return regroup(step == 0 ? shortsOf(words) & UINT8_MAX : shortsOf(words) >> 8, words.element());
    return coding.bits == 8 ? words : (words >> (4 * step)) & 0x0f0f0f0f;
  }

  /// Calls `add` for each step of a line, with a vector of codes, a row's word, and the number of their sum.
  void visitLine(Dim line, Dim first, int64_t count, llvm::function_ref<void(Lanes, Lanes, int64_t)> add) {
    Vectors words = read(streams[0], line);
    for (unsigned step = 0; step < lineSteps; ++step) {
      Vectors codes = llvm::map_to_vector(words, [&](Lanes word) { return codesOf(word, step); });
      for (int64_t row = 0; row < count; ++row) {
        Lanes x = lanes(emit.load(asWords(emit.at(bytes, (first + row) * p.depth + line * coding.rowsInLine())), step));
        for (int64_t j = 0; j < vectors; ++j)
          add(codes[j], x, row * vectors + j);
      }
    }
  }

  /// The sums of a block's products, each on top of what `startOf` gives for its row.
  Values multiplyBlock(Dim number, Dim first, int64_t count, llvm::function_ref<Lanes(int64_t)> startOf) {
    auto starts = [&] {
      return llvm::map_to_vector(llvm::seq(count * vectors),
                                 [&](int64_t each) { return startOf(each / vectors).value; });
    };
    constexpr int64_t kTripLines = 4;
    if (tile.dot->shortSteps == 0)
      return forLines(number * blockLines, blockLines, kTripLines, starts(), [&](Dim line, Values &sums) {
        visitLine(line, first, count, [&](Lanes codes, Lanes x, int64_t each) {
          sums[each] = tile.dot->add(codes, x, lanes(sums[each])).value;
        });
      });
    auto addShorts = [&](Dim line, Values &shorts) {
      visitLine(line, first, count, [&](Lanes codes, Lanes x, int64_t each) {
        shorts[each] = addPairs(codes, x, shorts[each] ? std::optional(lanes(shorts[each])) : std::nullopt).value;
      });
    };
    int64_t lines = std::gcd(blockLines, tile.dot->shortSteps / lineSteps);
    Values zeros(count * vectors, emit.splat(emit.zero(emit.b.getI32Type())));
    Values sums = emit.loop(0, blockLines / lines, blockLines / lines, zeros, [&](Dim run, ValueRange before) {
      Dim line = number * blockLines + run * lines;
      Values shorts(zeros.size());
      for (int64_t each = 0; each < lines; ++each)
        addShorts(line + each, shorts);
      return addEach(emit, before,
                     llvm::map_to_vector(shorts, [&](Value own) { return widenPairs(lanes(own)).value; }));
    });
    return addEach(emit, sums, starts());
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
    Values sums = multiplyBlock(number, first, count, [&](int64_t row) {
      return op.getZeros() ? lanes(emit.zero(emit.b.getI32Type())) : ofRow(corrections, row);
    });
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
  /// The steps of the instruction that a line of codes makes.
  const unsigned lineSteps = widens || coding.bits == 4 ? 2 : 1;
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
