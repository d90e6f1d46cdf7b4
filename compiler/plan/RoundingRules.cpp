#include "compiler/plan/RoundingRules.h"

#include "compiler/analysis/HalfNodes.h"
#include "compiler/analysis/Pivots.h"
#include "compiler/analysis/Splat.h"
#include "compiler/ir/Functions.h"
#include "compiler/ir/HalfTypes.h"
#include "compiler/rewrite/Encodings.h"

#include "mlir/IR/Iterators.h"

namespace pliant {
namespace {

using graph::Function;

/// A smaller table saves nothing, and tends to hold coordinates or biases.
constexpr int64_t kLeastSizeOfTable = 16;

/// Whether a small change of its operand can be a large one of its result.
bool isAbrupt(graph::MapOp map) {
  const Function function = map.getFunction();
  if (function == Function::Cast)
    return !isHalf(elementOf(map)) && !elementOf(map).isF32();
  if (!graph::isComparison(function))
    return llvm::is_contained({Function::Bitcast, Function::Sin, Function::Cos, Function::Floor, Function::Ceil,
                               Function::Round, Function::Rem},
                              function);
  // Rounding changes no sign and makes no NaN, and any pivot gives the same norm.
  return !testedForSign(map) && map.getInputs()[0] != map.getInputs()[1] &&
         !llvm::all_of(map->getUsers(),
                       [](Operation *user) { return user->getNumResults() == 1 && isPivot(user->getResult(0)); });
}

} // namespace

RoundingRules::RoundingRules(mlir::func::FuncOp function, const llvm::DenseSet<Value> &constants, Precision precision)
    : magnitudes(function, constants), precision(precision) {
  // A loop's yield is visited before the ops that read what it carries, so their needs reach it in a further round.
  for (bool isUnsettled = true; std::exchange(isUnsettled, false);)
    function.walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([&](Operation *op) {
      for (auto [from, to] : handoversOf(op))
        require(from, needs.lookup(to));
      if (auto loop = dyn_cast<graph::WhileOp>(op))
        for (auto [from, to] : handoversOf(loop.getBodyRegion().front().getTerminator()))
          isUnsettled |= needs.lookup(from) < needs.lookup(to);
      if (op->getNumResults() != 1 || !mlir::isPure(op) || isa<graph::SymbolOp>(op))
        return;
      // A cast between the model's own types may have left no op, so its readers say what a value is.
      const Need declared = !isView(op) && isDeclaredWide(op->getResult(0)) ? Need::Wide : Need::None;
      for (mlir::OpOperand &use : op->getOpOperands())
        if (elementOf(use.get()).isF32() && !magnitudes.isConstant(use.get()))
          require(use.get(), std::max(needOf(use), declared));
    });
}

void RoundingRules::require(Value value, Need need) {
  Need &known = needs[value];
  known = std::max(known, need);
}

bool RoundingRules::isDeclaredWide(Value value) const {
  return elementOf(value).isF32() && value.getDefiningOp() && !halfFor(value.getDefiningOp(), precision);
}

RoundingRules::Need RoundingRules::needOf(mlir::OpOperand &use) {
  Operation *op = use.getOwner();
  const Need passed = needs.lookup(op->getResult(0));
  if (isa<graph::AttentionOp>(op))
    return use.getOperandNumber() == 0 ? Need::Wide : Need::None;
  if (isa<graph::MatmulOp, graph::ConvOp>(op))
    return passed == Need::Exact && !magnitudes.readsActivation(op) ? Need::Exact : Need::None;
  if (isa<graph::SortOp>(op))
    return Need::Exact;
  // What is modest is stored in f32 anyway, and has forgotten the size of what it came from.
  if (auto map = dyn_cast<graph::MapOp>(op); map && isAbrupt(map))
    return magnitudes.of(use.get()) == Magnitude::Modest && graph::isComparison(map.getFunction()) ? Need::None
                                                                                                   : Need::Exact;
  if (magnitudes.normalizes(op))
    return Need::None;
  // A softmax or an argmax begins by finding the greatest.
  auto reduce = dyn_cast<graph::ReduceOp>(op);
  const bool ranks = reduce && llvm::is_contained({graph::Combiner::Max, graph::Combiner::Min}, reduce.getCombiner());
  return std::max(passed, ranks || magnitudes.extendsStream(op) ? Need::Wide : Need::None);
}

Type RoundingRules::forOperands(Operation *product) {
  const bool isExact = needs.lookup(product->getResult(0)) == Need::Exact && !magnitudes.readsActivation(product);
  return magnitudes.mayRound(product) && !isExact ? halfFor(product, precision) : nullptr;
}

Type RoundingRules::forTable(graph::GatherOp gather) {
  Value table = gather.getInput();
  if (!elementOf(table).isF32() || !magnitudes.isConstant(table) || rankOf(table) != 2 || gather.getSources()[1] < 0 ||
      !llvm::all_of(shapeOf(table), [](Dim size) { return provablyLessEqual(kLeastSizeOfTable, size); }))
    return {};
  if (Type own = findHalfBehind(table))
    return own;
  // The scales of a quantised table only look like one, by a broadcast.
  const bool fits = provablyLessEqual(typeOf(table).getNumElements(), typeOf(behindViews(table)).getNumElements()) &&
                    needs.lookup(gather) != Need::Exact && magnitudes.ofFactor(table) != Magnitude::Extreme;
  return fits ? halfFor(gather, precision) : nullptr;
}

bool RoundingRules::mayRoundCache(Value cache, Value added) {
  return needs.lookup(cache) == Need::None && magnitudes.of(added) != Magnitude::Extreme &&
         !magnitudes.extendsStream(behindViews(added).getDefiningOp());
}

Type RoundingRules::forStorage(Value value) {
  if (Type own = findHalfBehind(value))
    return own;
  const bool fits = magnitudes.of(value) == Magnitude::Activation && !magnitudes.isStatistic(value) &&
                    needs.lookup(value) == Need::None;
  return fits && value.getDefiningOp() ? halfFor(value.getDefiningOp(), precision) : nullptr;
}

} // namespace pliant
