// The register tile of a matmul whose weights stay coded in memory, and are expanded in registers.
//
//   for each block of steps, which share a scale
//     for each line of codes: take its fields apart, and multiply each by every row
//
// Where the matmul may round its left operand, each thread first makes bytes of its rows. A block's sum is then one of
// byte products, and is scaled once.
#pragma once

#include "compiler/ir/Quantized.h"
#include "compiler/kernel/Formula.h"
#include "compiler/kernel/Product.h"

namespace pliant::kernel {

class CodedTile {
public:
  /// Throws a CompileError for a configuration that would expand weights which are to meet rounded rows.
  static bool suits(const Product &p, const LoweringConfig &config);
  static bool roundsRows(const Product &p);

  CodedTile(Kernel &kernel, const Product &p, Dim mostRows);

  /// Starts on `count` rows from `first` on, and on the columns from vector number `firstVector` on.
  void enter(ArrayRef<Dim> batchIndex, Dim first, Dim count, Dim firstVector);
  /// The whole sums of `count` of those rows, from `first` on, in row-major order.
  Values multiply(Dim first, int64_t count);

private:
  using Lanes = formula::Lanes;
  using Vectors = SmallVector<Lanes>;
  /// Takes a line's first step and its words, and updates the sums.
  using LineBody = llvm::function_ref<void(Dim, const Vectors &, Values &)>;

  /// One of the operands of the unpack: where each vector of columns starts in it.
  struct Stream {
    Value tensor;
    int64_t steps;
    Tile tile;
    SmallVector<Buffer> next;
  };

  Lanes lanes(Value value) { return {&emit.b, emit.splat(value)}; }
  Value left(Dim row, Dim step);
  void roundBlock(Dim row, Dim number);
  Vectors read(const Stream &stream, Dim step);
  Values forLines(Dim number, ValueRange sums, LineBody body);
  Values addBytes(Dim number, Dim first, int64_t count, Values totals);
  Values addFloats(Dim number, Dim first, int64_t count, ValueRange totals);

  Kernel &kernel;
  Emitter &emit;
  const Product &p;
  graph::UnpackOp op;
  const Coding coding;
  const Dim mostRows;
  SmallVector<Stream, 3> streams; ///< Codes, scales, and perhaps zero points.
  /// Of the rounded rows: their bytes, and for each block its scale and what its zero point takes from a sum.
  Buffer bytes, rowScales, corrections;

  Index batch;
  Dim firstRow, rows;
};

} // namespace pliant::kernel
