// The operators of `ai.onnx.ml` that scale, fill in, select and encode features.
#include "compiler/import/ops/Classical.h"

namespace pliant::importer {
namespace {

/// A list with one entry for all features, or one for each.
Tensor perFeature(Tensor list, Tensor x, StringRef attribute) {
  if (list.count() == 1)
    return list.scalar().cast(x.element());
  x.emitter().requireEqual(list.count(), x.size(-1), "its attribute '", attribute, "' has ", list.count(),
                           " entries, but the input has ", x.size(-1), " features");
  return list.slice(0, 0, x.size(-1)).cast(x.element());
}

void requireNone(Tensor faults, StringRef what) {
  Dim count = faults.toInt64().flatten().sum(0).onlyElement();
  faults.emitter().require(-count, what, ", and its input has ", count);
}

Tensor scale(Node &node) {
  Tensor x = node.input(0).expectRankAtLeast(1);
  if (!x.element().isF64())
    x = asFloat32(x);
  if (node.has("offset"))
    x = x - perFeature(node.reals("offset"), x, "offset");
  if (node.has("scale"))
    x = x * perFeature(node.reals("scale"), x, "scale");
  return asFloat32(x);
}

Tensor impute(Node &node) {
  Tensor x = node.input(0).expectNumbers().expectRankAtLeast(1);
  Emitter &emitter = node.emitter();
  node.ignore({"replaced_value_float", "replaced_value_int64"});
  if (x.element().isFloat()) {
    double replaced = node.real("replaced_value_float", 0);
    return where(std::isnan(replaced) ? isNan(x) : equal(x, replaced),
                 perFeature(node.reals("imputed_value_floats"), x, "imputed_value_floats"), x);
  }
  Tensor replaced = tableOf(emitter, Axes{node.integer("replaced_value_int64", 0)}).scalar();
  return where(equal(x.cast(replaced.element()), replaced),
               perFeature(tableOf(emitter, node.integers("imputed_value_int64s")), x, "imputed_value_int64s"), x);
}

Tensor normalize(Node &node) {
  Tensor x = asFloat32(node.input(0).expectRank(1, 2));
  StringRef norm = node.choice("norm", {"MAX", "L1", "L2"});
  Tensor divisor = norm == "MAX"  ? where(isNan(x), -kInfinity, x).reduce(Combiner::Max, -1)
                   : norm == "L1" ? abs(x).sum(-1)
                                  : sqrt((x * x).sum(-1));
  return x / where(equal(divisor, 0), 1, divisor);
}

Tensor binarize(Node &node) {
  Tensor x = node.input(0).expectNumbers();
  if (x.element().isFloat())
    requireNone(isNan(x), "it takes no NaNs");
  Tensor compared = x.element().isFloat() ? x : x.toFloat64();
  return less(node.real("threshold", 0), compared).cast(x.element());
}

Tensor extractFeatures(Node &node) {
  Tensor x = node.input(0).expectRankAtLeast(1), chosen = node.input(1).expectIntegers().flatten();
  // As unsigned numbers, negative indices are out of range, and do not count from the end.
  Tensor picked = x.take(chosen.cast(node.emitter().getIntegerType(64, /*isSigned=*/false)), -1);
  return x.rank() == 1 ? picked.unsqueeze(0) : picked;
}

Tensor vectorize(Node &node) {
  Tensors inputs = node.inputs(), parts;
  Axes widths = node.integers("inputdimensions");
  expectLength("inputdimensions", widths.size(), std::ssize(inputs), "inputs");
  for (auto [input, width] : llvm::zip(inputs, widths)) {
    if (width < 0 || width > INT32_MAX)
      refuse("its attribute 'inputdimensions' holds the impossible size ", width);
    Tensor rows =
        input.rank() > 2 ? input.reshape({input.size(0), product(input.shape().drop_front())}) : asRows(input);
    parts.push_back(asFloat32(rows).withLength(1, width));
    parts.back() = parts.back().conform({parts.front().size(0), width}, "the matrix of one of its inputs");
  }
  return concat(parts, 1);
}

/// The keys or the values of a LabelEncoder.
Tensor listOf(Node &node, const std::string &kind) {
  if (node.has(kind + "_tensor"))
    return node.tensor(kind + "_tensor").expectRank(1);
  if (node.has(kind + "_floats"))
    return node.reals(kind + "_floats");
  if (!node.has(kind + "_int64s"))
    refuse("has no ", kind, " that are numbers");
  return tableOf(node.emitter(), node.integers(kind + "_int64s"));
}

Tensor defaultOf(Node &node, Tensor values) {
  node.ignore({"default_float", "default_int64", "default_string"});
  if (node.has("default_tensor"))
    return node.tensor("default_tensor").expectElementOf(values).scalar();
  if (values.element().isFloat())
    return values.scalarLike(node.real("default_float", -0.0F));
  return tableOf(node.emitter(), Axes{node.integer("default_int64", -1)}).scalar().cast(values.element());
}

/// A binary search, which finds the first of equal keys.
Tensor encodeLabels(Node &node) {
  Tensor keys = listOf(node, "keys"), values = listOf(node, "values"), otherwise = defaultOf(node, values);
  Tensor x = node.input(0).expectElementOf(keys);
  int64_t count = keys.count().constant().value();
  if (values.count() != count)
    refuse("has ", count, " keys, but ", values.count(), " values");
  if (count == 0)
    return otherwise.expand(x.shape()).labelled(values.dataType());
  Tensor order = keys.order(0, count), sorted = keys.take(order, 0);
  bool findsNan = x.element().isFloat() && node.opset() >= 4;
  Tensor place = scalarOf(node.emitter(), 0).expand(x.shape());
  for (auto step = static_cast<int64_t>(llvm::bit_floor<uint64_t>(count - 1)); step > 0; step /= 2) {
    Tensor ahead = minimum(place + Dim(step), Dim(count - 1)), key = sorted.take(ahead - 1, 0);
    // NaNs are sorted last.
    place = where(findsNan ? less(key, x) | (isNan(x) & !isNan(key)) : less(key, x), ahead, place);
  }
  Tensor key = sorted.take(place, 0), isFound = findsNan ? equal(key, x) | (isNan(key) & isNan(x)) : equal(key, x);
  return where(isFound, values.take(order, 0).take(place, 0), otherwise).labelled(values.dataType());
}

Tensor encodeOneHot(Node &node) {
  Emitter &emitter = node.emitter();
  Tensor x = node.input(0).expectNumbers().unsqueeze(-1);
  Axes categories = node.integers("cats_int64s");
  // Of equal categories, only the last is ever hot.
  std::set<int64_t> seen;
  Axes isLast(categories.size());
  for (size_t each : llvm::reverse(llvm::seq(categories.size())))
    isLast[each] = seen.insert(categories[each]).second;
  Tensor isHot = equal(x.toInt64(), tableOf(emitter, categories));
  if (seen.size() != categories.size())
    isHot = isHot & equal(tableOf(emitter, isLast), 1);
  if (x.element().isFloat())
    isHot = isHot & !isNan(x);
  if (!node.flag("zeros", true))
    requireNone(!isHot.reduce(Combiner::Max, -1), "with zeros = 0 it takes no unknown categories");
  return isHot.toFloat32();
}

/// The scores stay a matrix. Labels.h takes the keys to whoever makes dictionaries of its rows.
Tensor zip(Node &node) {
  Tensor scores = asFloat32(asRows(node.floatInput(0)));
  return scores.conform({scores.size(0), classLabels(node, "classlabels_int64s").count()}, "its matrix of scores")
      .labelled(DataType::Float32);
}

const Family kFamily{
    {"ai.onnx.ml.ArrayFeatureExtractor", extractFeatures},
    {"ai.onnx.ml.Binarizer", binarize},
    {"ai.onnx.ml.CategoryMapper", encodeLabels}, // Labels.h has given it a LabelEncoder's attributes.
    {"ai.onnx.ml.FeatureVectorizer", vectorize},
    {"ai.onnx.ml.Imputer", impute},
    {"ai.onnx.ml.LabelEncoder", encodeLabels},
    {"ai.onnx.ml.Normalizer", normalize},
    {"ai.onnx.ml.OneHotEncoder", encodeOneHot},
    {"ai.onnx.ml.Scaler", scale},
    {"ai.onnx.ml.ZipMap", zip},
};

} // namespace
} // namespace pliant::importer
