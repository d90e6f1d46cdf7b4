#include "compiler/import/ops/Heads.h"

namespace pliant::importer {

Tensor splitHeads(Tensor x, Dim heads) {
  x.emitter().require(-mod(x.expectRank(3).size(2), heads), "cannot divide ", x.shape(), " into ", heads, " heads");
  return x.splitAxis(2, {heads, floorDiv(x.size(2), heads)}).moveAxis(2, 1);
}

Tensor mergeHeads(Tensor x) { return x.moveAxis(1, 2).reshape({x.size(0), x.size(2), x.size(1) * x.size(3)}); }

std::array<Tensor, 3> splitProjections(Tensor all, ArrayRef<Dim> widths) {
  all = all.conformAxis(-1, widths[0] + widths[1] + widths[2], "the tensor of all three projections");
  return {all.slice(-1, 0, widths[0]), all.slice(-1, widths[0], widths[1]),
          all.slice(-1, widths[0] + widths[1], widths[2])};
}

Tensor shareHeads(Tensor x, Dim heads) {
  if (x.size(1) == heads)
    return x;
  Dim sharers = floorDiv(heads, max(x.size(1), 1));
  x.emitter().requireEqual(sharers * x.size(1), heads, "cannot share ", x.size(1), " heads among ", heads);
  return x.unsqueeze(2).expand(x.unsqueeze(2).shapeWith(2, sharers)).reshape(x.shapeWith(1, heads));
}

Tensor afterCache(std::optional<Tensor> past, Tensor x) { return past ? concat({*past, x}, 2) : x; }

Tensor scoresOf(Tensor queries, Tensor keys, double scale) {
  Dim size = queries.expectFloats().expectRank(4).size(3);
  keys = keys.expectRank(4).conform({queries.size(0), keys.size(1), keys.size(2), size}, "the tensor of keys");
  Tensor products = matmul(queries, shareHeads(keys, queries.size(1)).moveAxis(3, 2));
  return scale == 0 ? products * (1 / sqrt(scalarOf(keys.emitter(), size).cast(keys.element())))
                    : scaled(products, scale);
}

Tensor weigh(Tensor weights, Tensor values) {
  values = values.expectRank(4).conform({weights.size(0), values.size(1), weights.size(3), values.size(3)},
                                        "the tensor of values");
  return matmul(weights.cast(values.element()), shareHeads(values, weights.size(1)));
}

Tensor Visible::holds(Tensor scores) const {
  Tensor key = scores.positions(3);
  return !first  ? lessEqual(key, last.value())
         : !last ? lessEqual(*first, key)
                 : lessEqual(*first, key) & lessEqual(key, *last);
}

Tensor Visible::hideRest(Tensor scores) const {
  return first || last ? scores + where(holds(scores), scores.scalarLike(0), -kInfinity) : scores;
}

Tensor rotate(Tensor x, Tensor cosines, Tensor sines, bool interleaved) {
  Dim pairs = cosines.expectRank(3).size(2), turned = 2 * pairs;
  Dim rest = x.emitter().requireSize(x.size(3) - turned, "cannot turn ", pairs, " pairs in heads of size ", x.size(3));
  int64_t within = interleaved ? 4 : 3;
  Shape angles = {x.size(0), x.size(2), pairs};
  Tensor z = x.slice(3, 0, turned).splitAxis(3, interleaved ? Shape{pairs, 2} : Shape{2, pairs});
  auto spread = [&](Tensor table) {
    return table.conform(cosines.shape(), "the table of sines").expand(angles).unsqueeze({1, within});
  };
  Tensor sign = (z.positions(within) * 2 - 1).cast(x.element());
  Tensor y = (z * spread(cosines) + z.flip(within) * sign * spread(sines)).reshape(x.shapeWith(3, turned));
  return rest == 0 ? y : concat({y, x.slice(3, turned, rest)}, 3).conform(x.shape(), "the result");
}

Tensor rotateAt(Node &node, Tensor x, Tensor positions, size_t firstTable, bool interleaved) {
  auto angles = [&](size_t table) { return node.input(table).expectRank(2).take(positions, 0); };
  return rotate(x, angles(firstTable), angles(firstTable + 1), interleaved);
}

} // namespace pliant::importer
