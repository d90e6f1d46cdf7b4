// Matrix products.
#include "compiler/import/Loop.h"
#include "compiler/import/ops/Groups.h"
#include "compiler/import/ops/Operators.h"

#include "llvm/ADT/StringExtras.h"

namespace pliant::importer {
namespace {

Tensor gemm(Node &node) {
  Tensor a = node.opset() < 29 ? node.input(0).expectRank(2) : node.input(0), b = node.input(1).expectRank(2);
  if (node.integer("transA", 0) != 0 && a.rank() > 1)
    a = a.moveAxis(-1, -2);
  if (node.integer("transB", 0) != 0)
    b = b.moveAxis(-1, -2);
  Tensor result = scaled(matmul(a, b), node.real("alpha", 1));
  double beta = node.real("beta", 1);
  std::optional<Tensor> c = node.optionalInput(2);
  return c && beta != 0 ? result + scaled(*c, beta).expand(result.shape()) : result;
}

/// An operand of Einsum, with a character for each axis. Those under an ellipsis get 1, 2, ... from the right.
struct Labelled {
  Tensor tensor;
  std::string labels;

  int64_t axisOf(char label) const { return static_cast<int64_t>(labels.find(label)); }
  Axes axesOf(StringRef some) const {
    return llvm::map_to_vector(some, [&](char label) { return axisOf(label); });
  }
  Shape sizesOf(StringRef some) const {
    return llvm::map_to_vector(some, [&](char label) { return tensor.size(axisOf(label)); });
  }
};

/// Those of `labels` that are among `others`, or that are not, each once.
std::string filter(StringRef labels, StringRef others, bool among) {
  std::string kept;
  for (char label : labels)
    if (others.contains(label) == among && !llvm::is_contained(kept, label))
      kept += label;
  return kept;
}

std::string expandEllipsis(StringRef term, int64_t hiddenAxes) {
  auto [before, after] = term.split("...");
  if (!llvm::all_of(before, llvm::isAlpha) || !llvm::all_of(after, llvm::isAlpha))
    refuse("cannot read the term '", term, "' of its equation");
  std::string labels = before.str();
  for (int64_t label = term.contains("...") ? hiddenAxes : 0; label > 0; --label)
    labels += static_cast<char>(label);
  return labels + after.str();
}

/// Labels an operand. A label that repeats takes the diagonal.
Labelled label(Tensor x, StringRef term) {
  Labelled all{x, expandEllipsis(term, x.rank() - std::ssize(term) + 3)};
  if (std::ssize(all.labels) != x.rank())
    refuse("the term '", term, "' does not fit an operand of shape ", x.shape());
  Labelled distinct{x, filter(all.labels, "", /*among=*/false)};
  x = x.conform(all.sizesOf(all.labels), "an operand with a repeated label");
  if (distinct.labels != all.labels)
    distinct.tensor = x.gather({}, distinct.axesOf(all.labels), all.sizesOf(distinct.labels));
  return distinct;
}

Labelled sumAllBut(const Labelled &x, StringRef needed) {
  Axes axes = x.axesOf(filter(x.labels, needed, /*among=*/false));
  return {x.tensor.sum(axes).squeeze(axes), filter(x.labels, needed, /*among=*/true)};
}

/// One batched matmul, which keeps the `needed` labels.
Labelled contract(Labelled a, Labelled b, const std::string &needed) {
  a = sumAllBut(a, needed + b.labels);
  b = sumAllBut(b, needed + a.labels);
  std::string shared = filter(a.labels, b.labels, true), batch = filter(shared, needed, true),
              depth = filter(shared, needed, false), rows = filter(a.labels, shared, false),
              columns = filter(b.labels, shared, false);
  Shape common = broadcastShapes(a.sizesOf(shared), b.sizesOf(shared));
  auto asMatrices = [&](Labelled x, const std::string &down, const std::string &across) {
    Shape grown(x.tensor.shape());
    for (auto [axis, size] : llvm::zip(x.axesOf(shared), common))
      grown[axis] = size;
    x.tensor = x.tensor.expand(grown);
    Shape shape = joined(x.sizesOf(batch), product(x.sizesOf(down)), product(x.sizesOf(across)));
    return x.tensor.transpose(x.axesOf(batch + down + across)).reshape(shape);
  };
  Tensor left = asMatrices(a, rows, depth), result = matmul(left, asMatrices(b, depth, columns));
  Shape shape = joined(result.shape().drop_back(2), a.sizesOf(rows), b.sizesOf(columns));
  return {result.reshape(shape), batch + rows + columns};
}

/// Without an arrow, the result has the axes of the ellipsis and then the labels that occur once, in their order.
std::string implicitResult(StringRef terms) {
  std::string once;
  llvm::copy_if(terms, std::back_inserter(once), [&](char c) { return llvm::isAlpha(c) && terms.count(c) == 1; });
  llvm::sort(once);
  return "..." + once;
}

Tensor einsum(Node &node) {
  std::string equation = node.text("equation");
  std::erase(equation, ' ');
  auto [left, right] = StringRef(equation).split("->");
  SmallVector<StringRef> terms;
  left.split(terms, ',');
  Tensors inputs = node.inputs();
  if (terms.size() != inputs.size())
    refuse("its equation '", equation, "' does not have a term for each of its ", std::ssize(inputs), " inputs");

  SmallVector<Labelled> operands;
  std::string used;
  for (auto [input, term] : llvm::zip(inputs, terms))
    used += operands.emplace_back(label(input.expectNumbers(), term)).labels;
  int64_t hiddenAxes = llvm::count_if(filter(used, "", false), [](char c) { return !llvm::isAlpha(c); });
  std::string wanted = expandEllipsis(left == equation ? implicitResult(left) : right.str(), hiddenAxes);
  if (filter(wanted, used, true) != wanted)
    refuse("the result of its equation '", equation, "' repeats a label, or has one that no input has");

  Labelled result = operands.front();
  for (size_t next = 1; next < operands.size(); ++next) {
    std::string needed = wanted;
    for (const Labelled &later : llvm::drop_begin(operands, next + 1))
      needed += later.labels;
    result = contract(result, operands[next], needed);
  }
  result = sumAllBut(result, wanted);
  return result.tensor.transpose(result.axesOf(wanted));
}

/// One product for each group, of just the rows that chose it.
Tensor groupedMatmul(Node &node) {
  Tensor x = node.input(0).expectRank(2), weights = node.input(1).expectRank(3), choices = node.input(2).expectRank(2);
  weights = node.integer("transB", 0) == 0 ? weights.moveAxis(1, 2) : weights;
  Dim groups = weights.size(0), columns = weights.size(1);
  choices = choices.conformAxis(0, x.size(0), "the tensor of groups").expectWithin(0, groups - 1, "a group");
  std::optional<Tensor> bias = node.optionalInput(3);
  GroupedWeights all(stackGroups(weights), columns);
  return byGroup(x, choices, groups, [&](Dim group, Tensor rows) {
    Tensor y = all.times(rows, group);
    return bias ? y + bias->conform({groups, columns}, "the bias").at(0, group) : y;
  });
}

/// By Gaussian elimination with partial pivoting, in f64.
Tensor determinant(Node &node) {
  Tensor x = node.floatInput(0).expectRankAtLeast(2);
  Dim size = x.size(-1);
  Tensor square =
      x.conformAxis(-2, size, "the input").reshape({product(x.shape().drop_back(2)), size, size}).toFloat64();
  Tensor row = square.positions(1), one = square.scalarLike(1).expand({square.size(0), 1, 1});
  auto eliminate = [&](Dim k, const Tensors &state) {
    Tensor matrix = state[0], candidates = where(less(row, k), -1, abs(matrix.slice(2, k, 1)));
    Tensor isLargest = equal(candidates, candidates.reduce(Combiner::Max, 1)) | isNan(candidates);
    Tensor best = where(isLargest, row, size - 1).reduce(Combiner::Min, 1);
    Tensor pivotRow = matrix.takeAlong(best.expand(matrix.shapeWith(1, 1)), 1), pivot = pivotRow.slice(2, k, 1);
    Tensor swapped = where(equal(row, best), matrix.slice(1, k, 1), matrix);
    return Trip{{swapped - where(equal(pivot, 0), 0, swapped.slice(2, k, 1) / pivot) * pivotRow,
                 state[1] * where(equal(best, k), pivot, -pivot)}};
  };
  Looped looped = repeat(node.emitter(), size, {square, one}, eliminate);
  return looped.state[1].reshape(x.shape().drop_back(2)).cast(x.element());
}

const Family kFamily{
    {"Det", determinant},
    {"GroupedMatMul", groupedMatmul},
    {"Einsum", einsum},
    {"Gemm", gemm},
    {"MatMul", [](Node &node) { return matmul(node.input(0), node.input(1)); }},
};

} // namespace
} // namespace pliant::importer
