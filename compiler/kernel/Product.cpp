#include "compiler/kernel/Product.h"

#include "compiler/ir/Columns.h"
#include "compiler/ir/Halves.h"
#include "compiler/ir/Quantized.h"
#include "compiler/kernel/Weights.h"

namespace pliant::kernel {
namespace {

/// Whether the taps along the last spatial axis follow each other in memory, with no padding among them.
bool hasContiguousTaps(graph::ConvOp conv) {
  Dim width = shapeOf(conv.getInput()).end()[-2], taps = shapeOf(conv.getFilter()).end()[-3];
  Dim reach = (shapeOf(conv).end()[-2] - 1) * conv.getStrides().back() + taps;
  return conv.getGroups() == 1 && conv.getDilations().back() == 1 && conv.getLow().back() == 0 &&
         provablyLessEqual(reach, width);
}

} // namespace

Product::Product(Operation *op, bool mayHalve)
    : op(op), left(op->getOperand(0)), right(op->getOperand(1)),
      weights(isa<graph::MatmulOp>(op) ? columnsBehind(right).matrix : right),
      firstColumn(weights == right ? 0 : columnsBehind(right).first), isBytes(isByteProduct(op)),
      half(mayHalve && isConstantParameter(weights) ? storedTypeOf(op) : nullptr), group(isBytes ? kBytesInWord
                                                                                         : half && half.isBF16() ? 2
                                                                                                                 : 1) {
  ArrayRef<Dim> result = shapeOf(op->getResult(0));
  depth = floorDiv(shapeOf(right).end()[-2], group);
  auto conv = dyn_cast<graph::ConvOp>(op);
  if (!conv) {
    batch = Shape(result.drop_back(2));
    rows = result.end()[-2];
    columns = result.back();
    return;
  }
  batch = {static_cast<int64_t>(conv.getGroups())};
  rows = product(result.drop_back());
  columns = floorDiv(result.back(), batch[0]);
  taps = Shape(shapeOf(right).drop_back(2));
  if (hasContiguousTaps(conv))
    depth = depth * std::exchange(taps.back(), 1);
}

Dim Product::firstPanel(ArrayRef<Dim> batchIndex) const {
  return offsetOf(batchIndex, batch) * panels() + floorDiv(firstColumn, kPanel);
}

Index Product::resultIndex(ArrayRef<Dim> batchIndex, Dim row, Dim column) const {
  Index index(batchIndex);
  if (!isa<graph::ConvOp>(op)) {
    index.append({row, column});
    return index;
  }
  index = indexAt(row, shapeOf(op->getResult(0)).drop_back());
  index.push_back(batchIndex[0] * columns + column);
  return index;
}

Index Product::rightIndex(ArrayRef<Dim> batchIndex, Dim step, Dim column, int64_t member) const {
  Index index(batchIndex);
  step = step * group + member;
  if (!isa<graph::ConvOp>(op)) {
    index.append({step, column});
    return index;
  }
  index = indexAt(step, shapeOf(right).drop_back());
  index.push_back(batchIndex[0] * columns + column);
  return index;
}

Index Product::leftIndex(ArrayRef<Dim> batchIndex, Dim row, ArrayRef<Dim> tap, Dim position) const {
  position = position * group;
  Index index = resultIndex(batchIndex, row, position);
  if (auto conv = dyn_cast<graph::ConvOp>(op)) {
    for (size_t axis = 0; axis < tap.size(); ++axis)
      index[axis + 1] =
          index[axis + 1] * conv.getStrides()[axis] + tap[axis] * conv.getDilations()[axis] - conv.getLow()[axis];
    index.back() = batchIndex[0] * shapeOf(right).end()[-2] + position;
  }
  return index;
}

} // namespace pliant::kernel
