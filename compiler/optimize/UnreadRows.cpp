#include "compiler/optimize/UnreadRows.h"

#include "compiler/ir/Builder.h"
#include "compiler/ir/Source.h"
#include "compiler/ir/Symbols.h"
#include "compiler/rewrite/Cleanup.h"

#include "llvm/ADT/TypeSwitch.h"

namespace pliant {
namespace {

/// A fixed number of neighbours along one axis, or the last positions that a run with a state asks for.
struct Band {
  int64_t axis;
  Dim start, size;
  bool operator==(const Band &) const = default;
};

bool countsLastPositions(Dim size, Operation *op) {
  auto main = op->getParentOfType<mlir::func::FuncOp>();
  return llvm::any_of(main.getArguments(), [&](mlir::BlockArgument input) {
    return main.getArgAttr(input.getArgNumber(), kLastPositionsAttr) && rankOf(input) > 0 &&
           size.uses(shapeOf(input)[0]);
  });
}

std::optional<Band> bandOf(Operation *op) {
  auto slice = dyn_cast<graph::SliceOp>(op);
  if (!slice || llvm::any_of(slice.getSteps(), [](Dim step) { return step != 1; }))
    return std::nullopt;
  std::optional<Band> band;
  for (auto [axis, start, size, whole] : llvm::enumerate(slice.getStarts(), shapeOf(slice), shapeOf(slice.getInput())))
    if (start != 0 || size != whole) {
      if (band || !(size.constant() || countsLastPositions(size, op)))
        return std::nullopt;
      band = {static_cast<int64_t>(axis), start, size};
    }
  return band;
}

Shape narrowed(ArrayRef<Dim> shape, int64_t axis, Dim size) {
  Shape result(shape);
  result[axis] = size;
  return result;
}

class Narrower {
public:
  Narrower(Operation *op, Band band)
      : b(op), band(band), shape(narrowed(shapeOf(op->getResult(0)), band.axis, band.size)) {}

  /// The band of `op`'s result, from bands of its operands; null if that cannot be done.
  Value narrow(Operation *op) {
    Type element = elementOf(op->getResult(0));
    bool isRow = band.axis == std::ssize(shape) - 2;
    return llvm::TypeSwitch<Operation *, Value>(op)
        .Case([&](graph::MapOp map) {
          auto inputs = llvm::map_to_vector(map.getInputs(), [&](Value input) { return cut(input, band.axis); });
          return b.make<graph::MapOp>(element, shape, map.getFunction(), inputs);
        })
        .Case([&](graph::BroadcastOp broadcast) -> Value {
          Value input = broadcast.getInput();
          Dim size = shapeOf(input)[band.axis];
          if (size != 1 && size != shapeOf(broadcast)[band.axis])
            return {};
          return b.broadcast(size == 1 ? input : cut(input, band.axis), shape);
        })
        .Case([&](graph::TransposeOp transpose) {
          return b.transpose(cut(transpose.getInput(), transpose.getPermutation()[band.axis]),
                             transpose.getPermutation());
        })
        .Case([&](graph::SliceOp slice) -> Value {
          // Only past a slice of later axes, or two bands would overtake each other for ever.
          for (int64_t axis : llvm::seq(band.axis + 1))
            if (slice.getStarts()[axis] != 0 || slice.getSteps()[axis] != 1 ||
                shapeOf(slice)[axis] != shapeOf(slice.getInput())[axis])
              return {};
          return b.slice(cut(slice.getInput(), band.axis), slice.getStarts(), shape, slice.getSteps());
        })
        .Case([&](graph::ReduceOp reduce) -> Value {
          if (llvm::is_contained(reduce.getAxes(), band.axis))
            return {};
          return b.reduce(reduce.getCombiner(), cut(reduce.getInput(), band.axis), reduce.getAxes());
        })
        .Case([&](graph::MatmulOp matmul) {
          return isRow ? b.matmul(cut(matmul.getLhs(), band.axis), matmul.getRhs(), matmul.getLhsAsAttr()) : Value();
        })
        .Case([&](graph::AttentionOp attention) -> Value {
          if (!isRow)
            return {};
          auto rows = [&](Value operand) { return operand ? cut(operand, band.axis) : operand; };
          Value scores = rows(attention.getScores()), first = rows(attention.getFirst()),
                end = rows(attention.getEnd()), visible = rows(attention.getVisible());
          return b.make<graph::AttentionOp>(element, shape, scores, attention.getValues(), first, end, visible,
                                            attention.getZeroNans());
        })
        .Case([&](graph::ReshapeOp reshape) { return narrowReshape(reshape); })
        .Default(Value());
  }

private:
  Value cut(Value value, int64_t axis) {
    Shape starts(rankOf(value), 0);
    starts[axis] = band.start;
    return b.slice(value, starts, narrowed(shapeOf(value), axis, band.size));
  }

  Value narrowReshape(graph::ReshapeOp reshape) {
    Value input = reshape.getInput();
    ArrayRef<Dim> from = shapeOf(input), to = shapeOf(reshape);
    // A matmul whose rows are several axes, flattened.
    if (auto matmul = input.getDefiningOp<graph::MatmulOp>(); matmul && from.size() == 2 && to.size() > 2 &&
                                                              input.hasOneUse() && from[1] == to.back() &&
                                                              band.axis + 1 < std::ssize(to)) {
      Dim depth = shapeOf(matmul.getLhs())[1];
      Value rows = cut(b.reshape(matmul.getLhs(), narrowed(to, std::ssize(to) - 1, depth)), band.axis);
      b.actFor(matmul);
      rows = b.reshape(rows, {product(shapeOf(rows).drop_back()), depth});
      return b.reshape(b.matmul(rows, matmul.getRhs(), matmul.getLhsAsAttr()), shape);
    }
    for (size_t axis = 0; axis < from.size(); ++axis)
      if (from[axis] == to[band.axis] && product(from.take_front(axis)) == product(to.take_front(band.axis)))
        return b.reshape(cut(input, static_cast<int64_t>(axis)), shape);
    return {};
  }

  GraphBuilder b;
  Band band;
  Shape shape;
};

/// Erases `op` if it is dead, and then what only it used, so that the users of a value are those that remain.
void eraseIfDead(Operation *op, llvm::DenseSet<Operation *> &erased) {
  if (!op || erased.contains(op) || !mlir::isOpTriviallyDead(op))
    return;
  auto sources = llvm::map_to_vector(op->getOperands(), [](Value operand) { return operand.getDefiningOp(); });
  op->dropAllReferences();
  erased.insert(op);
  for (Operation *source : sources)
    eraseIfDead(source, erased);
}

/// A band is made where the whole value was, so what places it must be known there. Checks need not have been made: all
/// those of a phase run before its kernels.
bool isInSamePhase(Operation *op, Operation *user) {
  return op->getBlock() == user->getBlock() &&
         std::none_of(op->getIterator(), user->getIterator(),
                      [](Operation &each) { return !symbolsDefinedBy(&each).empty(); });
}

void narrowBlock(mlir::Block &block, llvm::DenseSet<Operation *> &erased) {
  // Going backwards reaches the ops that a rewrite puts ahead of the one that it replaces.
  for (Operation *op = &block.back(); op; op = op->getPrevNode()) {
    for (mlir::Region &region : op->getRegions())
      narrowBlock(region.front(), erased);
    if (op->getNumResults() != 1 || op->use_empty())
      continue;
    std::optional<Band> band = bandOf(*op->user_begin());
    auto takesBand = [&](Operation *user) { return bandOf(user) == band && isInSamePhase(op, user); };
    if (!band || !llvm::all_of(op->getUsers(), takesBand))
      continue;
    if (Value narrow = Narrower(op, *band).narrow(op))
      for (Operation *user : llvm::to_vector(op->getUsers())) {
        user->getResult(0).replaceAllUsesWith(narrow);
        eraseIfDead(user, erased);
      }
  }
}

} // namespace

void skipUnreadRows(mlir::ModuleOp module) {
  llvm::DenseSet<Operation *> erased;
  narrowBlock(mainOf(module).front(), erased);
  for (Operation *op : erased)
    op->erase();
  removeRedundantOps(mainOf(module));
}

} // namespace pliant
