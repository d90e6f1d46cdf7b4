#include "compiler/import/Deviations.h"

#include "compiler/analysis/Pivots.h"
#include "compiler/import/Folding.h"

namespace pliant::importer {
namespace {

using graph::Function;

/// The operands on a path up from one op to another, last to first.
using Chain = SmallVector<mlir::OpOperand *>;

/// The importer repeats a reshape for each of its readers.
bool areSame(Value a, Value b) { return underlying(a) == underlying(b) && a.getType() == b.getType(); }

bool isSquare(Value value) {
  if (graph::MapOp product = mapOf(value, Function::Mul))
    return areSame(product.getInputs()[0], product.getInputs()[1]);
  Value exponent = operandOfMap(value, Function::Pow, 1);
  return exponent && foldedSplatOf(exponent) == 2.0;
}

/// A walk up from one element of a value, which passes views of its own accord.
struct Trail {
  Trail(Value from, ArrayRef<Dim> index) : at{from, Index(index)} { passViews(); }

  /// Goes on to an operand of the map that it has reached.
  void pass(unsigned number) {
    step(number);
    passViews();
  }

  Element at;
  Chain passed;

private:
  void passViews() {
    while (isView(at.tensor.getDefiningOp()))
      step(0);
  }
  void step(unsigned number) {
    mlir::OpOperand &input = *passed.emplace_back(&at.tensor.getDefiningOp()->getOpOperand(number));
    at = {input.get(), operandIndex(input, at.index)};
  }
};

/// Whether a Div or a Mul by `factor` scales by one over `count`.
bool dividesBy(Function scaling, Value factor, Dim count) {
  if (auto dims = behindViews(factor).getDefiningOp<graph::DimsOp>())
    return scaling == Function::Div && dims.getValues() == ArrayRef(count);
  std::optional<double> number = foldedSplatOf(factor);
  if (!number || !count.constant())
    return false;
  auto terms = static_cast<double>(*count.constant());
  double exact = scaling == Function::Div ? terms : 1 / terms;
  return *number == (elementOf(factor).isF32() ? static_cast<float>(exact) : exact);
}

/// A read of the mean of a row.
struct Mean {
  static std::optional<Mean> behind(Trail trail) {
    auto scaling = trail.at.tensor.getDefiningOp<graph::MapOp>();
    if (!scaling || (scaling.getFunction() != Function::Div && scaling.getFunction() != Function::Mul))
      return std::nullopt;
    unsigned side = scaling.getFunction() == Function::Mul && foldedSplatOf(scaling.getInputs()[0]) ? 1 : 0;
    size_t scaledAt = trail.passed.size();
    trail.pass(side);
    auto sum = trail.at.tensor.getDefiningOp<graph::ReduceOp>();
    if (!sum || sum.getCombiner() != graph::Combiner::Sum ||
        !dividesBy(scaling.getFunction(), scaling.getInputs()[1 - side],
                   product(permute(shapeOf(sum.getInput()), sum.getAxes()))))
      return std::nullopt;
    return Mean{sum, sum.getInput(), sum.getAxes(), trail.at.index, trail.passed, scaledAt};
  }

  /// Whether element `index` of the terms lies in the row that is read.
  bool holds(Index index) const {
    for (int64_t axis : axes)
      index[axis] = 0;
    return index == row;
  }

  graph::ReduceOp sum;
  Value terms;
  ArrayRef<int64_t> axes;
  Index row;       ///< The element of the sum that is read.
  Chain chain;     ///< From the reader up to the sum.
  size_t scaledAt; ///< Where in the chain the sum is divided by the count.
};

/// Copies the ops of a chain, with `source` in place of what the first one reads. Unless the copies are to go `before`
/// some op, each lies beside its original, so that a kernel keeps the order of its ops, and with that its signature.
Value replay(ArrayRef<mlir::OpOperand *> chain, Value source, Operation *before = nullptr) {
  for (mlir::OpOperand *link : llvm::reverse(chain)) {
    Operation *copy = mlir::OpBuilder(before ? before : link->getOwner()).clone(*link->getOwner());
    for (mlir::OpOperand &operand : copy->getOpOperands())
      if (areSame(operand.get(), link->get()))
        operand.set(source);
    source = copy->getResult(0);
  }
  return source;
}

/// An op that subtracts or negates a mean, or the square of one.
struct Difference {
  graph::MapOp op;
  Mean mean;
  /// What makes the left operand from the mean's terms, if a pivot leaves the difference as it is.
  std::optional<Chain> left;
};

/// What makes the mean of the squares of `mean`'s own row, if that is what `trail` reads.
std::optional<Chain> meanOfSquares(const Trail &trail, const Mean &mean) {
  std::optional<Mean> outer = Mean::behind(trail);
  if (!outer || outer->axes != mean.axes || outer->row != mean.row || !isSquare(outer->terms))
    return std::nullopt;
  mlir::OpOperand &base = outer->terms.getDefiningOp()->getOpOperand(0);
  outer->chain.append({&outer->sum.getInputMutable(), &base});
  return areSame(base.get(), mean.terms) ? std::optional(outer->chain) : std::nullopt;
}

std::optional<Difference> match(graph::MapOp op) {
  if ((op.getFunction() != Function::Sub && op.getFunction() != Function::Neg) || !elementOf(op).isFloat())
    return std::nullopt;
  Index index = loopIndex(shapeOf(op));
  Value left = op.getInputs().front();
  Trail right(op.getInputs().back(), index);
  bool isVariance = isSquare(right.at.tensor);
  if (isVariance)
    right.pass(0);
  std::optional<Mean> mean = Mean::behind(right);
  if (!mean)
    return std::nullopt;
  Difference difference{op, *mean};
  if (op.getFunction() == Function::Sub && isVariance)
    difference.left = meanOfSquares({left, index}, *mean);
  else if (op.getFunction() == Function::Sub && areSame(left, mean->terms) && mean->holds(index))
    difference.left = Chain();
  return difference;
}

/// A sum of terms from which their pivot has been taken.
struct Pivoted {
  explicit Pivoted(graph::ReduceOp original) {
    GraphBuilder b(original);
    Value x = original.getInput();
    pivot = choosePivot(b, x, original.getAxes());
    terms = b.map(Function::Sub, {x, b.broadcast(pivot, shapeOf(x))});
    sum = replay(&original.getInputMutable(), terms);
  }

  Value pivot, terms, sum;
};

} // namespace

void pivotDeviations(mlir::func::FuncOp function) {
  SmallVector<Difference> differences;
  function.walk([&](graph::MapOp op) {
    if (std::optional<Difference> difference = match(op))
      differences.push_back(*difference);
  });
  llvm::DenseMap<Operation *, Pivoted> sums;
  for (Difference &each : differences) {
    const Pivoted &pivoted = sums.try_emplace(each.mean.sum, each.mean.sum).first->second;
    if (each.left)
      each.op->setOperands({replay(*each.left, pivoted.terms, each.op), replay(each.mean.chain, pivoted.sum)});
  }
  // Whatever else reads such a mean gets the pivot added back, which makes the mean of a constant row that constant.
  for (Difference &each : differences) {
    auto scaled = ArrayRef(each.mean.chain).drop_front(each.mean.scaledAt);
    Operation *scaling = scaled.front()->getOwner();
    if (scaling->use_empty())
      continue;
    const Pivoted &pivoted = sums.at(each.mean.sum);
    Value rest = replay(scaled, pivoted.sum), pivot = replay(scaled.drop_front(), pivoted.pivot);
    scaling->getResult(0).replaceAllUsesWith(GraphBuilder(scaling).map(Function::Add, {rest, pivot}));
  }
}

} // namespace pliant::importer
