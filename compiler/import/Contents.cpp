#include "compiler/import/Contents.h"

#include "compiler/ir/Builder.h"
#include "compiler/support/Error.h"

#include "llvm/ADT/TypeSwitch.h"

namespace pliant::importer {
namespace {

using graph::Function;
using Index = SmallVector<int64_t>;
using Element = std::optional<Dim>;

bool isBounded(Dim value) { return value.range().least != Range().least && value.range().most != Range().most; }

Dim truncatingDiv(Dim a, Dim b) { return (1 - 2 * isLess(a, 0)) * (1 - 2 * isLess(b, 0)) * floorDiv(abs(a), abs(b)); }

Element power(Dim base, Dim exponent) {
  constexpr int64_t highest = 4;
  std::optional<int64_t> times = exponent.constant();
  return times && *times >= 0 && *times <= highest ? Element(product(Shape(*times, base))) : std::nullopt;
}

Element applyFunction(Function function, ArrayRef<Dim> operands, bool boolean) {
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
    return boolean ? Element(min(a, b)) : std::nullopt;
  case Function::Or:
    return boolean ? Element(max(a, b)) : std::nullopt;
  case Function::Xor:
    return boolean ? Element(1 - isEqual(a, b)) : std::nullopt;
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

Dim combine(graph::Combiner combiner, Dim a, Dim b) {
  switch (combiner) {
  case graph::Combiner::Sum:
    return a + b;
  case graph::Combiner::Product:
    return a * b;
  case graph::Combiner::Min:
    return min(a, b);
  case graph::Combiner::Max:
    return max(a, b);
  }
  throw InternalError("unknown combiner");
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

Index staticShape(Value value) { return typeOf(value).getStaticShape().value(); }

Index unravel(int64_t position, ArrayRef<int64_t> shape) {
  Index index(shape.size());
  for (size_t axis : llvm::reverse(llvm::seq(shape.size())))
    index[axis] = std::exchange(position, position / shape[axis]) % shape[axis];
  return index;
}

/// Finds one element of an op's result.
struct ElementFinder {
  Operation *op;
  ArrayRef<Shape> operands;
  int64_t position;
  Index index;

  Element read(size_t operand, ArrayRef<Dim> at) const {
    int64_t flat = 0;
    for (auto [coordinate, size] : llvm::zip(at, staticShape(op->getOperand(operand)))) {
      std::optional<int64_t> fixed = coordinate.constant();
      if (!fixed || *fixed < 0 || *fixed >= size)
        return std::nullopt;
      flat = flat * size + *fixed;
    }
    return operands[operand][flat];
  }

  Shape here() const { return {index.begin(), index.end()}; }

  Element operator()(graph::ConstantOp constant) const {
    auto dense = cast<mlir::DenseElementsAttr>(constant.getValue());
    llvm::APInt bits = dense.getValues<llvm::APInt>()[position];
    if (rangeOf(dense.getElementType()).least < 0)
      return bits.getSExtValue();
    return bits.isIntN(63) ? Element(static_cast<int64_t>(bits.getZExtValue())) : std::nullopt;
  }

  Element operator()(graph::DimsOp dims) const { return dims.getValues()[position]; }
  Element operator()(graph::IotaOp iota) const { return index[iota.getAxis()]; }
  Element operator()(graph::ReshapeOp) const { return operands[0][position]; }

  Element operator()(graph::MapOp map) const {
    auto arguments = llvm::map_to_vector(operands, [&](const Shape &operand) { return operand[position]; });
    return applyFunction(map.getFunction(), arguments, elementOf(map).isInteger(1));
  }

  Element operator()(graph::TransposeOp transpose) const {
    return read(0, permute<Dim>(here(), invertPermutation(transpose.getPermutation())));
  }

  Element operator()(graph::BroadcastOp broadcast) const {
    Shape at = here();
    for (auto [coordinate, size] : llvm::zip(at, shapeOf(broadcast.getInput())))
      coordinate = size == 1 ? 0 : coordinate;
    return read(0, at);
  }

  Element operator()(graph::SliceOp slice) const {
    Shape at = here();
    for (auto [coordinate, start, step] : llvm::zip(at, slice.getStarts(), slice.getSteps()))
      coordinate = start + coordinate * step;
    return read(0, at);
  }

  Element operator()(graph::ConcatOp concat) const {
    Shape at = here();
    for (auto [number, input] : llvm::enumerate(concat.getInputs())) {
      if (Element found = read(number, at))
        return found;
      at[concat.getAxis()] = at[concat.getAxis()] - shapeOf(input)[concat.getAxis()];
    }
    return std::nullopt;
  }

  Element operator()(graph::GatherOp gather) const {
    Shape at;
    size_t nextIndices = 1;
    for (auto [source, size] : llvm::zip(gather.getSources(), shapeOf(gather.getInput()))) {
      Dim coordinate = source >= 0 ? Dim(index[source]) : operands[nextIndices++][position];
      at.push_back(coordinate + size * isLess(coordinate, 0));
    }
    return read(0, at);
  }

  Element operator()(graph::ReduceOp reduce) const {
    Element total;
    Index shape = staticShape(reduce.getInput());
    for (auto [flat, element] : llvm::enumerate(operands[0])) {
      Index target = unravel(static_cast<int64_t>(flat), shape);
      for (int64_t axis : reduce.getAxes())
        target[axis] = 0;
      if (target == index)
        total = total ? combine(reduce.getCombiner(), *total, element) : element;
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
  Index shape = staticShape(op->getResult(0));
  Shape elements;
  try {
    for (int64_t position : llvm::seq(typeOf(op->getResult(0)).getNumElements().constant().value())) {
      Element element =
          llvm::TypeSwitch<Operation *, Element>(op)
              .Case<graph::ConstantOp, graph::DimsOp, graph::IotaOp, graph::ReshapeOp, graph::MapOp, graph::TransposeOp,
                    graph::BroadcastOp, graph::SliceOp, graph::ConcatOp, graph::GatherOp, graph::ReduceOp>(
                  ElementFinder{op, operands, position, unravel(position, shape)})
              .Default(std::nullopt);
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
