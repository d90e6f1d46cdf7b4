#include "compiler/import/Contents.h"

#include "compiler/analysis/Indexing.h"
#include "compiler/ir/Functions.h"
#include "compiler/support/Error.h"

#include "llvm/ADT/TypeSwitch.h"

namespace pliant::importer {
namespace {

using graph::Function;
using MaybeDim = std::optional<Dim>;

bool isBounded(Dim value) { return value.range().least != Range().least && value.range().most != Range().most; }

Dim truncatingDiv(Dim a, Dim b) { return (1 - 2 * isLess(a, 0)) * (1 - 2 * isLess(b, 0)) * floorDiv(abs(a), abs(b)); }

MaybeDim power(Dim base, Dim exponent) {
  constexpr int64_t highest = 4;
  std::optional<int64_t> times = exponent.constant();
  return times && *times >= 0 && *times <= highest ? MaybeDim(product(Shape(*times, base))) : std::nullopt;
}

MaybeDim applyFunction(Function function, ArrayRef<Dim> operands, bool boolean) {
  Dim a = operands.front(), b = operands.back();
  switch (function) {
  case Function::Cast:
    return boolean ? 1 - isEqual(a, 0) : a;
  case Function::Neg:
    return -a;
  case Function::Abs:
    return abs(a);
  case Function::Add:
    return a + b;
  case Function::Sub:
    return a - b;
  case Function::Mul:
    return a * b;
  case Function::Div:
    return truncatingDiv(a, b);
  case Function::Rem:
    return (1 - 2 * isLess(a, 0)) * mod(abs(a), abs(b));
  case Function::Pow:
    return power(a, b);
  case Function::Min:
    return min(a, b);
  case Function::Max:
    return max(a, b);
  case Function::And:
    return boolean ? MaybeDim(min(a, b)) : std::nullopt;
  case Function::Or:
    return boolean ? MaybeDim(max(a, b)) : std::nullopt;
  case Function::Xor:
    return boolean ? MaybeDim(1 - isEqual(a, b)) : std::nullopt;
  case Function::Equal:
    return isEqual(a, b);
  case Function::Less:
    return isLess(a, b);
  case Function::LessEqual:
    return 1 - isLess(b, a);
  case Function::Select:
    return choose(a, operands[1], b);
  default:
    return std::nullopt;
  }
}

/// Counts down from `budget` for each atom of the formula, as it would be written out.
bool fitsIn(Dim dim, int64_t &budget) {
  return llvm::all_of(dim.terms(), [&](const Term &term) {
    return llvm::all_of(term.factors, [&](const Atom *atom) {
      --budget;
      return budget >= 0 && (atom->isLeaf() || (fitsIn(atom->a, budget) && fitsIn(atom->b, budget)));
    });
  });
}

/// Finds one element of an op's result.
struct ElementFinder {
  Operation *op;
  ArrayRef<Shape> operands;
  int64_t position;
  Index index;

  /// Nothing, if that is no fixed position inside the operand.
  MaybeDim read(size_t operand, ArrayRef<Dim> at) const {
    ArrayRef<Dim> shape = shapeOf(op->getOperand(operand));
    auto isInside = [](Dim place, Dim size) { return place.constant() >= 0 && place.constant() < size.constant(); };
    return llvm::equal(at, shape, isInside) ? MaybeDim(operands[operand][*offsetOf(at, shape).constant()])
                                            : std::nullopt;
  }

  MaybeDim operator()(graph::ConstantOp constant) const {
    auto dense = cast<mlir::DenseElementsAttr>(constant.getValue());
    llvm::APInt bits = dense.getValues<llvm::APInt>()[position];
    if (rangeOf(dense.getElementType()).least < 0)
      return bits.getSExtValue();
    return bits.isIntN(63) ? MaybeDim(static_cast<int64_t>(bits.getZExtValue())) : std::nullopt;
  }

  MaybeDim operator()(graph::DimsOp dims) const { return dims.getValues()[position]; }
  MaybeDim operator()(graph::IotaOp iota) const { return index[iota.getAxis()]; }
  MaybeDim operator()(graph::ReshapeOp) const { return operands[0][position]; }

  MaybeDim operator()(graph::MapOp map) const {
    auto arguments = llvm::map_to_vector(operands, [&](const Shape &operand) { return operand[position]; });
    return applyFunction(map.getFunction(), arguments, elementOf(map).isInteger(1));
  }

  /// Any other view, or a concat.
  MaybeDim operator()(Operation *) const {
    for (mlir::OpOperand &operand : op->getOpOperands())
      if (MaybeDim found = read(operand.getOperandNumber(), operandIndex(operand, index)))
        return found;
    return std::nullopt;
  }

  MaybeDim operator()(graph::GatherOp gather) const {
    Shape at;
    size_t nextIndices = 1;
    for (auto [source, size] : llvm::zip(gather.getSources(), shapeOf(gather.getInput()))) {
      Dim coordinate = source >= 0 ? index[source] : operands[nextIndices++][position];
      at.push_back(coordinate + size * isLess(coordinate, 0));
    }
    return read(0, at);
  }

  MaybeDim operator()(graph::ReduceOp reduce) const {
    MaybeDim total;
    for (auto [flat, element] : llvm::enumerate(operands[0])) {
      Index target = indexAt(static_cast<int64_t>(flat), shapeOf(reduce.getInput()));
      for (int64_t axis : reduce.getAxes())
        target[axis] = 0;
      if (target == index)
        total = total ? applyFunction(graph::functionOf(reduce.getCombiner(), elementOf(reduce)), {*total, element},
                                      elementOf(reduce).isInteger(1))
                      : element;
    }
    return total;
  }
};

} // namespace

Dim isLess(Dim a, Dim b) {
  if (provablyLessEqual(b, a))
    return 0;
  if (a.range().most < b.range().least || provablyLessEqual(a + 1, b))
    return 1;
  if (isBounded(a) && isBounded(b))
    return min(max(b - a, 0), 1);
  // Data may lie at either end of int64_t, so it is clamped before anything is subtracted from it.
  return isBounded(b) ? b - max(min(a, b), b - 1) : min(max(a, b), a + 1) - a;
}

Dim isEqual(Dim a, Dim b) { return 1 - max(isLess(a, b), isLess(b, a)); }

Dim choose(Dim condition, Dim ifTrue, Dim ifFalse) {
  return ifTrue == ifFalse ? ifTrue : condition * ifTrue + (1 - condition) * ifFalse;
}

bool usesSignedData(Dim value) {
  return llvm::any_of(value.leaves(), [](const Atom *leaf) { return leaf->range.least < 0; });
}

Range rangeOf(Type integer) {
  unsigned width = integer.getIntOrFloatBitWidth();
  if (width == 1 || integer.isUnsignedInteger())
    return {0, static_cast<int64_t>(llvm::maxUIntN(std::min(width, 63U)))};
  return {llvm::minIntN(width), llvm::maxIntN(width)};
}

bool worksOnDims(Operation *op) {
  if (auto constant = dyn_cast<graph::ConstantOp>(op))
    return isa<mlir::DenseElementsAttr>(constant.getValue());
  return isa<graph::DimsOp, graph::IotaOp, graph::ReshapeOp, graph::MapOp, graph::TransposeOp, graph::BroadcastOp,
             graph::SliceOp, graph::ConcatOp, graph::GatherOp, graph::ReduceOp>(op);
}

std::optional<Shape> evaluateOnDims(Operation *op, ArrayRef<Shape> operands) {
  // Products of sums, and nested choices, grow without limit, and a kernel is cheaper than a huge formula.
  constexpr size_t mostTerms = 32, mostAtoms = 2000;
  Shape elements;
  try {
    for (int64_t position : llvm::seq(typeOf(op->getResult(0)).getNumElements().constant().value())) {
      ElementFinder finder{op, operands, position, indexAt(position, shapeOf(op->getResult(0)))};
      MaybeDim element = llvm::TypeSwitch<Operation *, MaybeDim>(op)
                             .Case<graph::ConstantOp, graph::DimsOp, graph::IotaOp, graph::ReshapeOp, graph::MapOp,
                                   graph::GatherOp, graph::ReduceOp>(finder)
                             .Default(finder);
      if (int64_t budget = mostAtoms; !element || element->terms().size() > mostTerms || !fitsIn(*element, budget))
        return std::nullopt;
      elements.push_back(*element);
    }
  } catch (const CompileError &) {
    return std::nullopt; // Dims overflow where tensors wrap.
  }
  return elements;
}

} // namespace pliant::importer
