// Operations that move elements without changing them, and their forms with sizes as operands.
#include "compiler/import/stablehlo/Op.h"

namespace pliant::importer::hlo {
namespace {

/// The sizes of the result: an operand's, if the operation has that many, and otherwise those of its type.
Shape targetOf(Op &op, size_t operand) {
  if (op.source->getNumOperands() <= operand)
    return op.resultShape();
  return llvm::map_to_vector(op.sizes(operand, op.resultType().getRank()),
                             [&](Dim size) { return op.emitter().requireSize(size, "has the negative size ", size); });
}

Tensor broadcastInDim(Op &op) {
  Tensor x = op.input(0);
  Shape target = targetOf(op, 1);
  if (op.frame.isLifted && target.empty())
    return x;
  if (op.frame.isLifted)
    refuse("Pliant supports only scalars inside this region");
  Axes places = op.integers("broadcast_dimensions", x.rank()), order = axisRange(0, x.rank());
  Axes added = otherAxes(std::ssize(target), places);
  llvm::sort(order, [&](int64_t a, int64_t b) { return places[a] < places[b]; });
  return x.transpose(order).unsqueeze(added).expand(target);
}

Tensor slice(Op &op) {
  Tensor x = op.input(0);
  Shape starts = op.list("start_indices", 1, x.rank()), ends = op.list("limit_indices", 2, x.rank()),
        steps = op.list("strides", 3, x.rank());
  for (int64_t axis : llvm::seq(x.rank())) {
    Dim start = starts[axis], end = ends[axis], step = steps[axis];
    for (Dim slack : {start, end - start, x.size(axis) - end, step - 1})
      x.emitter().require(slack, "cannot take ", start, ":", end, ":", step, " from an axis of size ", x.size(axis));
    x = x.slice(axis, start, max(ceilDiv(end - start, step), 0), step);
  }
  return x;
}

Tensor pad(Op &op) {
  Tensor x = op.input(0);
  return padded(x, op.input(1), op.list("edge_padding_low", 2, x.rank()), op.list("edge_padding_high", 3, x.rank()),
                op.list("interior_padding", 4, x.rank()));
}

Tensor reverse(Op &op) {
  Tensor x = op.input(0);
  for (int64_t axis : normalizeAxes(op.integers("dimensions"), x.rank()))
    x = x.flip(axis);
  return x;
}

Tensor iota(Op &op) {
  Shape shape = targetOf(op, 0);
  int64_t axis = normalizeAxis(op.integer("iota_dimension"), std::ssize(shape));
  Tensor line = arange(op.emitter(), shape[axis]);
  return line.cast(carrierOf(op.emitter(), op.resultElement())).along(axis, std::ssize(shape)).expand(shape);
}

Tensor concatenate(Op &op) {
  op.input(0);
  return concat(op.inputs(), op.integer("dimension"));
}

Tensor dimensionSize(Op &op) { return scalarOf(op.emitter(), op.input(0).size(op.integer("dimension"))).toInt32(); }

/// The elements are those of the first operand, so they need no rounding.
template <Tensor (*F)(Op &)>
Tensor moved(Op &op) {
  return F(op).labelled(op.input(0).dataType());
}

Tensor reshape(Op &op) { return op.input(0).reshape(targetOf(op, 1)); }
Tensor transpose(Op &op) { return op.input(0).transpose(op.integers("permutation")); }

} // namespace

Tensor padded(Tensor x, Tensor fill, ArrayRef<Dim> low, ArrayRef<Dim> high, ArrayRef<Dim> interior) {
  Emitter &emitter = x.emitter();
  Shape shape;
  for (int64_t axis : llvm::seq(x.rank())) {
    Dim size = x.size(axis), gap = emitter.requireSize(interior[axis], "has the interior padding ", interior[axis]);
    if (gap != 0) {
      Tensor apart = x.unsqueeze(axis + 1);
      x = apart.pad(Shape(apart.rank(), 0), apart.shapeWith(axis + 1, gap + 1), fill)
              .reshape(x.shapeWith(axis, size * (gap + 1)));
    }
    // The gap after the last element holds the fill too, so it needs no cutting off.
    Dim whole = low[axis] + size + max(size - 1, 0) * gap + high[axis];
    shape.push_back(emitter.requireSize(whole, "its padding leaves the size ", whole));
  }
  return x.pad(low, shape, fill);
}

Rules layoutRules() {
  return {
      {"broadcast_in_dim", moved<broadcastInDim>, true},
      {"concatenate", moved<concatenate>},
      {"dynamic_broadcast_in_dim", moved<broadcastInDim>},
      {"dynamic_iota", iota},
      {"dynamic_pad", moved<pad>},
      {"dynamic_reshape", moved<reshape>},
      {"get_dimension_size", dimensionSize},
      {"iota", iota},
      {"pad", moved<pad>},
      {"real_dynamic_slice", moved<slice>},
      {"reshape", moved<reshape>},
      {"reverse", moved<reverse>},
      {"slice", moved<slice>},
      {"transpose", moved<transpose>},
  };
}

} // namespace pliant::importer::hlo
