// Facts about #graph.encoding, byte products and `graph.unpack`, which Graph.td describes.
#pragma once

#include "compiler/ir/Graph.h"

namespace pliant {

/// A lane of 32 bits holds this many steps of a sum of bytes.
inline constexpr int64_t kBytesInWord = 4;
inline constexpr int64_t kLevels = 16;

/// A matmul or convolution of ui8 by i8.
inline bool isByteProduct(Operation *op) {
  return llvm::isa_and_present<graph::MatmulOp, graph::ConvOp>(op) &&
         elementOf(op->getOperand(0)).isUnsignedInteger(8) && elementOf(op->getOperand(1)).isSignlessInteger(8) &&
         elementOf(op->getResult(0)).isSignlessInteger(32);
}

/// What a matmul or convolution may round each of its operands to. Null for one that it may not, and for other ops.
inline graph::EncodingAttr lhsEncodingOf(Operation *op) { return op->getAttrOfType<graph::EncodingAttr>("lhs_as"); }
inline graph::EncodingAttr rhsEncodingOf(Operation *op) { return op->getAttrOfType<graph::EncodingAttr>("rhs_as"); }

/// How a `graph.unpack` lays its weights out.
struct Coding {
  static constexpr int64_t kColumns = 16, kLeastBlock = 16, kMostBlock = 1024;

  explicit Coding(graph::UnpackOp op)
      : bits(op.getEncoding().getBits()), block(op.getEncoding().getBlock()),
        lines(*shapeOf(op).end()[-2].constant() / rowsInLine()), blocks(*shapeOf(op).end()[-2].constant() / block) {}
  int64_t rowsInLine() const { return 32 / bits; }
  /// Where a row's code lies in its word.
  Dim shiftOf(Dim row) const {
    return 8 * mod(row, kBytesInWord) + bits * floorDiv(mod(row, rowsInLine()), kBytesInWord);
  }

  int64_t bits, block, lines, blocks;
};

} // namespace pliant
