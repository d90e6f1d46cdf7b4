// Small operators that only ONNX Runtime has: its own, and the experimental ones that ONNX dropped in opset 10.
#include "compiler/import/Loop.h"
#include "compiler/import/ops/Window.h"

namespace pliant::importer {
namespace {

Tensor same(Node &node) { return node.input(0); }

Tensor imageScaler(Node &node) {
  Tensor x = node.floatInput(0).expectRank(4);
  return x * node.real("scale", 1) + node.reals("bias").conform(x.size(1), "the bias").cast(x.element()).along(1, 4);
}

/// The borders are left, top, right and bottom. A `scale` is the result's height and width.
Tensor crop(Node &node) {
  Tensor x = node.input(0).expectRank(4);
  Axes border = boundedList(node, "border", 4, 0, {});
  for (int64_t axis : {2, 3}) {
    Dim start = border[3 - axis];
    Dim size =
        node.has("scale") ? boundedList(node, "scale", 2, 0, {})[axis - 2] : x.size(axis) - start - border[5 - axis];
    node.emitter().require(min(size, x.size(axis) - start - size), "cuts more from ", x.shape(), " than it has");
    x = x.slice(axis, start, max(size, 0));
  }
  return x;
}

Tensor distances(Node &node) {
  Tensor a = node.floatInput(0).expectRank(2), b = node.input(1).expectRank(2);
  Tensor differences = a.unsqueeze(1) - b.conform({b.size(0), a.size(1)}, "B");
  Tensor squares = (differences * differences).sum(2).squeeze(2);
  return node.choice("metric", {"sqeuclidean", "euclidean"}) == "euclidean" ? sqrt(squares) : squares;
}

Tensor unfold(Node &node) {
  Tensor x = node.input(0);
  int64_t axis = normalizeAxis(node.integer("dim", -1), x.rank());
  Dim size = node.count("size"), step = node.count("step", 1);
  Dim room = node.emitter().requireSize(x.size(axis) - size, "a window of ", size, " does not fit in ", x.shape());
  Tensor starts = arange(node.emitter(), floorDiv(room, step) + 1) * step;
  return x.take(starts.unsqueeze(1) + arange(node.emitter(), size), axis).moveAxis(axis + 1, -1);
}

/// By Gauss-Jordan elimination with partial pivoting, in f64, on the matrix with the identity beside it.
Tensor inverse(Node &node) {
  Tensor x = node.floatInput(0).expectRankAtLeast(2);
  Dim size = x.size(-1);
  Tensor square =
      x.conformAxis(-2, size, "the input").reshape({product(x.shape().drop_back(2)), size, size}).toFloat64();
  Tensor row = square.positions(1);
  Tensor both = concat({square, equal(row, square.positions(2)).cast(square.element()).expand(square.shape())}, 2);
  Looped looped = repeat(node.emitter(), size, both, [&](Dim k, const Tensors &state) {
    Tensor matrix = state[0];
    Tensor best = where(less(row, k), -1, abs(matrix.slice(2, k, 1))).order(1, 1, /*descending=*/true);
    Tensor pivotRow = matrix.takeAlong(best.expand(matrix.shapeWith(1, 1)), 1);
    Tensor unit = pivotRow / pivotRow.slice(2, k, 1), swapped = where(equal(row, best), matrix.slice(1, k, 1), matrix);
    return Trip{{where(equal(row, k), unit, swapped - swapped.slice(2, k, 1) * unit)}};
  });
  return looped.state[0].slice(2, size, size).reshape(x.shape()).cast(x.element());
}

/// As TensorFlow's. A box is [top, left, bottom, right], in fractions of the image.
Tensor cropAndResize(Node &node) {
  Emitter &emitter = node.emitter();
  Tensor x = node.floatInput(0).expectRank(4), images = node.input(2).expectRank(1);
  Tensor boxes = node.input(1).conform({images.size(0), 4}, "the tensor of boxes");
  Shape sizes = node.input(3).expectIntegers().conform(Dim(2), "crop_size").contents(),
        shape{images.size(0), x.size(1)};
  Tensors places;
  for (int64_t axis : {0, 1}) {
    Dim size = emitter.requireSize(sizes[axis] - 1, "its crop_size is ", sizes) + 1, last = x.size(2 + axis) - 1;
    Tensor start = boxes.at(1, axis).along(0, 4), end = boxes.at(1, 2 + axis).along(0, 4);
    Tensor number = arange(emitter, size, x.element()).along(2 + axis, 4);
    Tensor spread =
        where(equal(number, size - 1), end * last, start * last + number * ((end - start) * last / max(size - 1, 1)));
    places.push_back(where(equal(scalarOf(emitter, size), 1), (start + end) * 0.5 * last, spread));
    shape.push_back(size);
  }
  auto read = [&](Tensor row, Tensor column) {
    auto index = [&](Tensor place, int64_t axis) { return clamp(place.toInt64(), 0, x.size(axis) - 1); };
    return x.gather({images.along(0, 4), index(row, 2), index(column, 3)}, {-1, 1, -1, -1}, shape);
  };
  auto blend = [](Tensor place, llvm::function_ref<Tensor(Tensor)> at) {
    Tensor below = at(floor(place));
    return below + (at(ceil(place)) - below) * (place - floor(place));
  };
  Tensor y = node.choice("mode", {"bilinear", "nearest"}) == "nearest"
                 ? read(floor(places[0] + 0.5), floor(places[1] + 0.5))
                 : blend(places[0], [&](Tensor row) {
                     return blend(places[1], [&](Tensor column) { return read(row, column); });
                   });
  for (auto [place, size] : llvm::zip(places, x.shape().drop_front(2)))
    y = where(lessEqual(0, place) & lessEqual(place, size - 1), y, node.real("extrapolation_value", 0));
  return y;
}

/// Gives minus infinity to each token that would complete an n-gram which its row of ids already holds.
Tensor blockRepeats(Node &node) {
  Tensor ids = node.input(0).expectIntegers().expectRank(2), scores = node.floatInput(1).expectRank(2);
  scores = scores.conformAxis(0, ids.size(0), "the tensor of scores");
  Dim before = min(node.count("ngram_size") - 1, ids.size(1)), count = ids.size(1) - before;
  Tensor earlier = ids.take(arange(node.emitter(), count).unsqueeze(1) + arange(node.emitter(), before), 1);
  Tensor differences = (!equal(earlier, ids.slice(1, count, before).unsqueeze(1))).toInt64().sum(2).squeeze(2);
  Tensor limits = where(equal(differences, 0), scores.scalarLike(-kInfinity), kInfinity);
  return scores.scatter(ids.slice(1, before, count), {0, -1}, limits, Combiner::Min);
}

Tensor matmulInteger16(Node &node) {
  return matmul(node.input(0).expectIntegers().toInt32(), node.input(1).expectIntegers().toInt32());
}

const Family kFamily{
    {"Affine", [](Node &node) { return node.floatInput(0) * node.real("alpha", 1) + node.real("beta", 0); }},
    {"Crop", crop},
    {"ImageScaler", imageScaler},
    {"MemcpyFromHost", same},
    {"MemcpyToHost", same},
    {"ParametricSoftplus",
     [](Node &node) { return softplus(node.floatInput(0) * node.real("beta")) * node.real("alpha"); }},
    {"Scale", [](Node &node) { return node.floatInput(0) * node.real("scale", 1); }},
    {"ScaledTanh", [](Node &node) { return tanh(node.floatInput(0) * node.real("beta")) * node.real("alpha"); }},
    {"com.microsoft.CDist", distances},
    {"com.microsoft.CropAndResize", cropAndResize},
    {"com.microsoft.ExpandDims", [](Node &node) { return node.input(0).unsqueeze(node.constantInput(1)); }},
    {"com.microsoft.GatherND", [](Node &node) { return asStandard(node, "GatherND"); }},
    {"com.microsoft.GridSample", [](Node &node) { return asStandard(node, "GridSample"); }},
    {"com.microsoft.Inverse", inverse},
    {"com.microsoft.MatMulInteger16", matmulInteger16},
    {"com.microsoft.NGramRepeatBlock", blockRepeats},
    {"com.microsoft.SampleOp", same},
    {"com.microsoft.Trilu", [](Node &node) { return asStandard(node, "Trilu"); }},
    {"com.microsoft.UnfoldTensor", unfold},
};

} // namespace
} // namespace pliant::importer
