#include "compiler/analysis/Product.h"

namespace pliant {

Product::Product(Operation *op)
    : op(op), left(op->getOperand(0)), right(op->getOperand(1)), depth(shapeOf(right).end()[-2]) {
  ArrayRef<Dim> result = shapeOf(op->getResult(0));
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

} // namespace pliant
