// Facts about byte products and `graph.unpack`, which Graph.td describes.
#pragma once

#include "compiler/config/Target.h"
#include "compiler/ir/Graph.h"

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// A lane of 32 bits holds this many steps of a sum of bytes.
inline constexpr int64_t kBytesInWord = 4;

/// A matmul or convolution of ui8 by i8.
bool isByteProduct(Operation *op);

/// How a `graph.unpack` lays its weights out.
struct Coding {
  static constexpr int64_t kColumns = 16, kLeastBlock = 16, kMostBlock = 1024;

  explicit Coding(graph::UnpackOp op);
  int64_t rowsInLine() const { return 32 / bits; }
  /// Where a row's code lies in its word.
  Dim shiftOf(Dim row) const {
    return 8 * mod(row, kBytesInWord) + bits * floorDiv(mod(row, rowsInLine()), kBytesInWord);
  }

  int64_t lines, blocks;
  int64_t bits, block;
};

/// What the products in a module or a function multiply.
Needs needsOf(Operation *root);

/// What the uses of --target come to for this module: with instructions for bytes or bfloat16 only if it has a use for
/// them.
std::vector<Target> targetsFor(mlir::ModuleOp module, std::span<const std::string> names);

} // namespace pliant
