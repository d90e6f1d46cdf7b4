// Linear models and support vector machines.
#include "compiler/import/Loop.h"
#include "compiler/import/ops/Classical.h"

#include <numeric>

namespace pliant::importer {
namespace {

/// The node's input, with as many features as each row of `weights` has.
Tensor featuresFor(Node &node, Tensor weights) {
  Tensor x = asFloat32(asRows(node.input(0)));
  node.emitter().requireEqual(x.size(1), weights.size(1), "it was fitted on ", weights.size(1),
                              " features, but its input has ", x.size(1));
  return x.slice(1, 0, weights.size(1));
}

Tensor dotsWith(Node &node, Tensor weights) { return matmul(featuresFor(node, weights), weights.transpose({1, 0})); }

Tensor linearScores(Node &node, int64_t count) {
  Tensor scores = dotsWith(node, matrixOf(node, "coefficients", count));
  size_t intercepts = node.floatsOrNone("intercepts").size();
  if (intercepts == 0)
    return scores;
  expectLength("intercepts", intercepts, count, "scores");
  return scores + node.reals("intercepts");
}

Tensor regressLinearly(Node &node) { return postTransformed(node, linearScores(node, node.count("targets", 1))); }

Outputs classifyLinearly(Node &node) {
  node.ignore({"multi_class"});
  Tensor labels = classLabels(node, "classlabels_ints");
  if (labels.count() == 2 && node.floatsOrNone("intercepts").size() == 1) {
    Tensor score = linearScores(node, 1);
    return {where(less(0, score.squeeze(1)), labels.at(0, 1), labels.at(0, 0)),
            bothClasses(score, transformOf(node), /*isProbability=*/true)};
  }
  Tensor scores = linearScores(node, labels.count().constant().value());
  return {labels.take(bestOf(scores), 0), postTransformed(node, scores)};
}

/// The kernel function of each row with each support vector.
Tensor kernelValues(Node &node, Tensor vectors) {
  StringRef kind = node.choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  std::vector<float> parameters = node.floatsOrNone("kernel_params");
  if (!parameters.empty())
    expectLength("kernel_params", parameters.size(), 3, "parameters (gamma, coef0 and degree)");
  parameters.resize(3);
  double gamma = parameters[0], offset = parameters[1], degree = parameters[2];
  if (kind == "RBF") {
    // Expanding the square would give a matmul, but lose the distance between points that are far from 0.
    Tensor apart = featuresFor(node, vectors).unsqueeze(2) - vectors.transpose({1, 0});
    return exp(-gamma * (apart * apart).sum(1).squeeze(1));
  }
  Tensor dots = dotsWith(node, vectors);
  if (kind == "LINEAR")
    return dots;
  return kind == "POLY" ? pow(dots * gamma + offset, degree) : tanh(dots * gamma + offset);
}

/// A machine with no support vectors has weights for the features, and one offset for all its scores.
Tensor scoresWithoutVectors(Node &node, int64_t count) {
  node.ignore({"kernel_type", "kernel_params", "support_vectors"});
  std::vector<float> offsets = node.floats("rho");
  if (offsets.empty())
    refuse("its attribute 'rho' is empty");
  return dotsWith(node, matrixOf(node, "coefficients", count)) + offsets[0];
}

Tensor regressBySupport(Node &node) {
  transformOf(node); // It is checked, but ONNX Runtime applies none.
  auto withVectors = [&] {
    int64_t count = node.count("n_supports");
    expectLength("coefficients", node.floats("coefficients").size(), count, "support vectors");
    expectLength("rho", node.floats("rho").size(), 1, "scores");
    Tensor values = kernelValues(node, matrixOf(node, "support_vectors", count));
    return matmul(values, node.reals("coefficients").unsqueeze(1)) + node.reals("rho");
  };
  Tensor scores = node.integer("n_supports", 0) == 0 ? scoresWithoutVectors(node, 1) : withVectors();
  return node.flag("one_class") ? where(less(0, scores), scores.scalarLike(1), -1) : scores;
}

/// The pairs of classes (i, j) with i < j, in row-major order. A machine decides between the two of each.
struct Pairs {
  Pairs(Emitter &emitter, int64_t classes) : emitter(emitter), classes(classes), numbers(classes * classes) {
    for (int64_t i : llvm::seq(classes))
      for (int64_t j : llvm::seq(i + 1, classes)) {
        numbers[i * classes + j] = numbers[j * classes + i] = std::ssize(firstParts);
        firstParts.push_back(i * (classes - 1) + j - 1);
        secondParts.push_back(j * (classes - 1) + i);
      }
  }

  /// From each class's part in its decisions against the others, [rows, classes, classes - 1], to [rows, pairs].
  Tensor join(Tensor parts) const {
    Tensor flat = parts.reshape({parts.size(0), classes * (classes - 1)});
    return flat.take(tableOf(emitter, firstParts), 1) + flat.take(tableOf(emitter, secondParts), 1);
  }

  /// From the first class's chance in each pair, [rows, pairs], to that of i against j, [rows, i, j]; 0 where i is j.
  Tensor spread(Tensor chances) const {
    Tensor square = chances.take(tableOf(emitter, numbers).reshape({classes, classes}), 1);
    Tensor i = square.positions(1), j = square.positions(2);
    return where(less(i, j), square, where(equal(i, j), 0, 1 - square));
  }

  Emitter &emitter;
  int64_t classes;
  Axes numbers, firstParts, secondParts;
};

/// Each class's part in its decisions. One batched matmul makes them, for which the classes' vectors are padded to one
/// length.
Tensor partsOfDecisions(Node &node, ArrayRef<int64_t> counts) {
  Emitter &emitter = node.emitter();
  int64_t classes = std::ssize(counts), total = std::accumulate(counts.begin(), counts.end(), int64_t{0});
  expectLength("coefficients", node.floats("coefficients").size(), total * (classes - 1),
               "support vectors times other classes");
  Axes starts(classes);
  std::exclusive_scan(counts.begin(), counts.end(), starts.begin(), int64_t{0});
  Tensor slots = arange(emitter, *llvm::max_element(counts));
  Tensor isUsed = less(slots, tableOf(emitter, counts).unsqueeze(1));
  Tensor chosen = where(isUsed, tableOf(emitter, starts).unsqueeze(1) + slots, 0);
  Tensor weights = where(isUsed, matrixOf(node, "coefficients", classes - 1).take(chosen, 1), 0);
  Tensor values = kernelValues(node, matrixOf(node, "support_vectors", total).take(chosen.flatten(), 0));
  return matmul(values.reshape({values.size(0), classes, slots.count()}).moveAxis(1, 0), weights.moveAxis(0, 2))
      .moveAxis(0, 1);
}

/// The probability of each class, from those of each against each other: the second method of Wu, Lin and Weng (2004).
/// It is libsvm's iteration with its loose test for stopping, since the exact solution differs in the third digit.
Tensor coupled(Tensor chances) {
  constexpr int64_t kMostSweeps = 100;
  constexpr double kTolerance = 0.005;
  Emitter &emitter = chances.emitter();
  Dim classes = chances.size(1);
  auto count = static_cast<double>(classes.constant().value());
  Tensor against = chances.transpose({0, 2, 1}), diagonal = (against * against).sum(2);
  // The probabilities p minimise p'Qp.
  Tensor q = where(equal(chances.positions(1), chances.positions(2)), diagonal, -(chances * against));
  auto sweep = [&](Dim, const Tensors &outer) {
    Tensor start = outer[0], gradient = (q * start.unsqueeze(1)).sum(2).squeeze(2), loss = (start * gradient).sum(1);
    Tensor isUnsettled = lessEqual(kTolerance / count, abs(gradient - loss)).reduce(Combiner::Max, 1);
    auto update = [&](Dim each, const Tensors &state) {
      Tensor p = state[0], qp = state[1], pqp = state[2], own = diagonal.at(1, each), slope = qp.slice(1, each, 1);
      Tensor step = where(isUnsettled, (pqp - slope) / own, 0), total = 1 + step;
      return Trip{{where(equal(p.positions(1), each), p + step, p) / total, (qp + step * q.at(1, each)) / total,
                   (pqp + step * (step * own + 2 * slope)) / total / total}};
    };
    Dim goesOn = isUnsettled.reduce(Combiner::Max, 0).onlyElement();
    return Trip{.state = {repeat(emitter, classes, {start, gradient, loss}, update, goesOn).state[0]},
                .goesOn = goesOn};
  };
  return repeat(emitter, kMostSweeps, chances.scalarLike(1 / count).expand(chances.shape().drop_back()), sweep)
      .state[0];
}

Outputs classifyWithoutVectors(Node &node, Tensor labels) {
  Tensor scores = scoresWithoutVectors(node, labels.count().constant().value()), best = bestOf(scores);
  node.ignore({"prob_b"});
  if (node.floatsOrNone("prob_a").empty() && labels.count() == 2) {
    // ONNX Runtime takes a high score of either class for the second.
    Tensor top = scores.reduce(Combiner::Max, 1).squeeze(1);
    bool isProbability = llvm::all_of(node.floats("coefficients"), [](float weight) { return weight >= 0; });
    best = where(isProbability ? lessEqual(0.5, top) : less(0, top), 1, best);
  }
  return {labels.take(best, 0), postTransformed(node, scores)};
}

Outputs classifyBySupport(Node &node) {
  Tensor labels = classLabels(node, "classlabels_ints");
  Axes counts = node.integers("vectors_per_class", Axes());
  for (int64_t count : counts)
    if (count < 0 || count > INT32_MAX)
      refuse("its attribute 'vectors_per_class' holds the impossible count ", count);
  if (llvm::all_of(counts, [](int64_t count) { return count == 0; }))
    return classifyWithoutVectors(node, labels);
  int64_t classes = labels.count().constant().value(), pairCount = classes * (classes - 1) / 2;
  if (classes < 2)
    refuse("needs at least two classes");
  expectLength("vectors_per_class", counts.size(), classes, "classes");
  auto perPair = [&](StringRef attribute) {
    expectLength(attribute, node.floats(attribute).size(), pairCount, "pairs of classes");
    return node.reals(attribute);
  };
  Tensor offsets = perPair("rho");
  Pairs pairs(node.emitter(), classes);
  Tensor decisions = pairs.join(partsOfDecisions(node, counts)) + offsets;
  Tensor votes = pairs.spread(less(0, decisions).cast(decisions.element())).sum(2).squeeze(2);
  Tensor label = labels.take(bestOf(votes), 0);
  Transform transform = transformOf(node);
  bool hasSlopes = !node.floatsOrNone("prob_a").empty(), hasOffsets = !node.floatsOrNone("prob_b").empty();
  if (hasSlopes || hasOffsets) {
    constexpr double kLeast = 1e-7;
    Tensor chances = clamp(sigmoid(-(decisions * perPair("prob_a") + perPair("prob_b"))), kLeast, 1 - kLeast);
    return {label, transformed(coupled(pairs.spread(chances)), transform)};
  }
  return {label, classes == 2 ? bothClasses(decisions, transform, /*isProbability=*/transform != Transform::None)
                              : transformed(decisions, transform)};
}

const Family kFamily{
    {"ai.onnx.ml.LinearClassifier", classifyLinearly},
    {"ai.onnx.ml.LinearRegressor", regressLinearly},
    {"ai.onnx.ml.SVMClassifier", classifyBySupport},
    {"ai.onnx.ml.SVMRegressor", regressBySupport},
};

} // namespace
} // namespace pliant::importer
