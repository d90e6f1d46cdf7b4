// Operators that put elements in order.
#include "compiler/import/Contents.h"
#include "compiler/import/Loop.h"
#include "compiler/import/ops/Operators.h"

namespace pliant::importer {
namespace {

Outputs topK(Node &node) {
  Tensor x = node.input(0).expectNumbers();
  int64_t axis = node.integer("axis", -1);
  Dim k = node.opset() < 10 ? Dim(node.integer("k")) : node.integerInput(1);
  node.ignore({"sorted"}); // Otherwise any order will do.
  node.emitter().require(min(k, x.size(axis) - max(k, 0)), "cannot take ", k, " elements along axis ", axis, " of ",
                         x.shape());
  Tensor positions = x.order(axis, max(k, 0), node.flag("largest", true));
  return {x.takeAlong(positions, axis), positions.labelled(DataType::Int64)};
}

/// A stable sort by each column in turn, from the last.
Tensor orderOfRows(Tensor rows) {
  Emitter &emitter = rows.emitter();
  Dim count = rows.size(0), columns = rows.size(1);
  if (columns == 1)
    return rows.squeeze(1).order(0, count);
  auto sortByColumn = [&](Dim done, const Tensors &order) {
    return Trip{{order[0].take(rows.at(1, columns - 1 - done).take(order[0], 0).order(0, count), 0)}};
  };
  return repeat(emitter, columns, arange(emitter, count), sortByColumn).state[0];
}

/// All NaNs count as one value.
Outputs unique(Node &node, bool isSorted) {
  Tensor x = node.has("axis") ? node.input(0) : node.input(0).flatten();
  int64_t axis = node.integer("axis", 0);
  Tensor moved = x.moveAxis(axis, 0), rows = moved.reshape({moved.size(0), product(moved.shape().drop_front())});
  if (rows.element().isInteger(1))
    rows = rows.cast(node.emitter().getI8Type());
  Tensor order = orderOfRows(rows), sorted = rows.take(order, 0), before = sorted.padAxis(0, 1, sorted.size(0));
  Tensor same =
      sorted.element().isFloat() ? equal(sorted, before) | (isNan(sorted) & isNan(before)) : equal(sorted, before);
  Tensor isFirst = (!same).reduce(Combiner::Max, 1).squeeze(1) | equal(order.positions(0), 0);
  Tensor starts = isFirst.nonZero(node.outputName(0).str() + ".count"), firsts = order.take(starts, 0);
  Tensor counts = starts.pad(Dim(-1), starts.shape(), scalarOf(node.emitter(), order.size(0))) - starts;
  Tensor inverse = order.scatter(order, -1, isFirst.cast(order.element()).scan(Combiner::Sum, 0) - 1);
  if (!isSorted) {
    Tensor asMet = firsts.order(0, firsts.size(0));
    firsts = firsts.take(asMet, 0);
    counts = counts.take(asMet, 0);
    inverse = inverted(asMet).take(inverse, 0);
  }
  return {x.take(firsts, axis), firsts, inverse, counts};
}

/// From [..., boxes, 4] to [..., 5, boxes]: the least two coordinates, the greatest two, and the area.
Tensor outlinesOf(Tensor boxes, bool centred) {
  Tensor columns = boxes.moveAxis(-1, -2), a = columns.slice(-2, 0, 2), b = columns.slice(-2, 2, 2);
  Tensor least = centred ? a - b / 2 : minimum(a, b), most = centred ? a + b / 2 : maximum(a, b), sides = most - least;
  return concat({least, most, sides.slice(-2, 0, 1) * sides.slice(-2, 1, 1)}, -2);
}

/// Which of the outlines overlap `chosen` by more than `threshold`, in intersection over union.
Tensor overlaps(Tensor outlines, Tensor chosen, Tensor threshold) {
  auto side = [&](int64_t axis) {
    return minimum(outlines.at(0, axis + 2), chosen.at(0, axis + 2)) -
           maximum(outlines.at(0, axis), chosen.at(0, axis));
  };
  Tensor height = side(0), width = side(1), common = height * width;
  return less(0, minimum(height, width)) & less(threshold, common / (outlines.at(0, 4) + chosen.at(0, 4) - common));
}

/// The positions of those of the outlines, best first, that no better one suppresses.
Tensor suppress(Tensor outlines, Dim most, Tensor threshold) {
  Emitter &emitter = outlines.emitter();
  Dim count = outlines.size(1);
  Tensor position = arange(emitter, count);
  auto keepBest = [&](Dim, const Tensors &state) {
    Tensor best = state[1];
    Tensor left = state[0] & less(best, position) & !overlaps(outlines, outlines.gather(best, {0, -1}, {5}), threshold);
    Tensor next = where(left, position, count).reduce(Combiner::Min, 0).scalar();
    return Trip{{left, next}, {best}, isLess(next.onlyElement(), count)};
  };
  return repeat(emitter, most, {lessEqual(0, position), scalarOf(emitter, 0)}, keepBest, isLess(0, count)).stacked[0];
}

Tensor nonMaxSuppression(Node &node) {
  Emitter &emitter = node.emitter();
  Tensor scores = node.floatInput(1).expectRank(3);
  Tensor outlines = outlinesOf(node.input(0).conform({scores.size(0), scores.size(2), 4}, "the tensor of boxes"),
                               node.flag("center_point_box"));
  auto setting = [&](size_t position) {
    std::optional<Tensor> given = node.optionalInput(position);
    return given && given->count() != 0 ? std::optional(given->scalar()) : std::nullopt;
  };
  Dim most = setting(2) ? setting(2)->expectIntegers().onlyElement() : 0, classes = scores.size(1);
  Tensor threshold = setting(3).value_or(scores.scalarLike(0));
  std::optional<Tensor> floor = setting(4);
  auto suppressInClass = [&](Dim number, const Tensors &) {
    Dim item = floorDiv(number, classes), label = mod(number, classes);
    Tensor own = scores.at(0, item).at(0, label);
    Tensor boxes = floor ? less(*floor, own).nonZero(node.name().str() + ".candidates") : own.positions(0);
    boxes = boxes.take(own.take(boxes, 0).order(0, boxes.size(0), /*descending=*/true), 0);
    Tensor kept = boxes.take(suppress(outlines.at(0, item).take(boxes, 1), most, threshold), 0).unsqueeze(1);
    return Trip{.rows = {concat({vectorOf(emitter, {item, label}).expand({kept.size(0), 2}), kept}, 1)},
                .joinsRows = true};
  };
  return repeat(emitter, scores.size(0) * classes, {}, suppressInClass).stacked[0];
}

const Family kFamily{
    {"NonMaxSuppression", nonMaxSuppression},
    {"TopK", topK},
    {"Unique", [](Node &node) { return unique(node, node.flag("sorted", true)); }},
    {"com.microsoft.Unique",
     [](Node &node) {
       Outputs all = unique(node, /*isSorted=*/false);
       return Outputs{all[0], all[2], all[3]};
     }},
};

} // namespace
} // namespace pliant::importer
