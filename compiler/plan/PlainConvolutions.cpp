#include "compiler/plan/PlainConvolutions.h"

#include "compiler/analysis/Pivots.h"
#include "compiler/analysis/Splat.h"
#include "compiler/analysis/Stencils.h"
#include "compiler/interpret/Elements.h"
#include "compiler/ir/Plan.h"
#include "compiler/ir/Source.h"
#include "compiler/ir/Symbols.h"

#include "mlir/IR/Iterators.h"
#include "llvm/ADT/SmallSet.h"

namespace pliant {
namespace {

using graph::Function;

constexpr size_t kTaps = 9;

std::vector<float> floatsOf(Value constant) { return interpreter::readAll<float>(evaluateConstant(constant)); }

bool isStaticConstant(Value value) { return typeOf(value).getStaticShape() && dependsOnConstantsAlone(value); }

/// Training leaves an output channel with many different fractions, and with some of them at each tap, even after
/// pruning. A mask, a box, an edge detector or a count does not. `filter` is [taps, inputs, outputs].
bool isTrainedChannel(ArrayRef<float> filter, size_t outputs, size_t channel) {
  size_t perTap = filter.size() / kTaps;
  llvm::SmallSet<float, kTaps + 1> sizes;
  bool hasFraction = false;
  for (size_t tap = 0; tap < kTaps; ++tap) {
    bool isUsed = false;
    for (size_t at = channel; at < perTap && (!isUsed || !hasFraction || sizes.size() <= kTaps); at += outputs)
      if (float weight = filter[tap * perTap + at]; weight != 0) {
        isUsed = true;
        hasFraction |= weight != std::trunc(weight);
        if (sizes.size() <= kTaps)
          sizes.insert(std::abs(weight));
      }
    if (!isUsed)
      return false;
  }
  return hasFraction && sizes.size() > kTaps;
}

bool isTrained(Value constant) {
  std::vector<float> filter = floatsOf(constant);
  std::vector<float> largest(shapeOf(constant).back().constant().value());
  for (size_t row = 0; row < filter.size(); row += largest.size())
    for (auto [channel, size] : llvm::enumerate(largest))
      size = std::max(size, std::abs(filter[row + channel]));
  // A channel that training has switched off holds whatever was left of it after rounding.
  constexpr float kSwitchedOff = 1e-4F;
  float top = std::ranges::max(largest);
  return std::isfinite(top) && llvm::all_of(llvm::seq(largest.size()), [&](size_t channel) {
           return largest[channel] <= top * kSwitchedOff || isTrainedChannel(filter, largest.size(), channel);
         });
}

bool isComputedFrom(Value value, Value source, int depth = 6) {
  auto map = value.getDefiningOp<graph::MapOp>();
  return value == source || (map && depth > 0 && llvm::any_of(map.getInputs(), [&](Value input) {
                               return isComputedFrom(input, source, depth - 1);
                             }));
}

/// An activation such as PRelu or Elu compares a value only to choose between two functions of it, which meet. A
/// norm does so to choose a pivot, and either will do.
bool choosesBetweenFunctionsOf(graph::MapOp comparison, Value value) {
  return llvm::all_of(comparison->getUsers(), [&](Operation *user) {
    graph::MapOp select = mapOf(user->getNumResults() == 1 ? user->getResult(0) : nullptr, Function::Select);
    auto isFunction = [&](Value x) { return isComputedFrom(x, value); };
    return select && (isPivot(select) || llvm::all_of(select.getInputs().drop_front(), isFunction));
  });
}

/// What an op makes of noise around an exact 0.
enum class Effect : uint8_t { Hides, PassesOn, Magnifies };

Effect effectOf(graph::MapOp map, mlir::OpOperand &use) {
  bool isFirst = use.getOperandNumber() == 0;
  switch (map.getFunction()) {
  case Function::Sqrt:
  case Function::Log:
  case Function::Floor:
  case Function::Ceil:
  case Function::Rem:
    return Effect::Magnifies;
  case Function::Equal:
  case Function::Less:
  case Function::LessEqual:
    return choosesBetweenFunctionsOf(map, use.get()) ? Effect::Hides : Effect::Magnifies;
  case Function::Div:
    return isFirst ? Effect::PassesOn : Effect::Magnifies;
  case Function::Pow: {
    double exponent = floatSplatOf(map.getInputs()[1]).value_or(0);
    return !isFirst                                            ? Effect::Hides
           : exponent >= 1 && exponent == std::trunc(exponent) ? Effect::PassesOn
                                                               : Effect::Magnifies;
  }
  case Function::Cast:
    return elementOf(map).isInteger(1) ? Effect::Magnifies
           : elementOf(map).isFloat()  ? Effect::PassesOn
                                       : Effect::Hides;
  case Function::Bitcast:
  case Function::Exp:
  case Function::Cos:
  case Function::Round:
    return Effect::Hides;
  default:
    return Effect::PassesOn;
  }
}

/// Whether the map moves every element away from 0, as a bias or the epsilon of a norm does.
bool addsOffset(graph::MapOp map, mlir::OpOperand &use) {
  if (map.getFunction() != Function::Add && map.getFunction() != Function::Sub)
    return false;
  Value other = behindViews(map.getInputs()[1 - use.getOperandNumber()]);
  return isStaticConstant(other) && !llvm::is_contained(floatsOf(other), 0);
}

/// Whether the exact zeros of an operand matter, given the later values whose zeros do.
bool isSensitive(mlir::OpOperand &use, const llvm::DenseSet<Value> &sensitive) {
  Operation *op = use.getOwner();
  // Terms of either sign, from many channels, leave no exact zeros.
  if (isa<graph::MatmulOp, graph::AttentionOp>(op) || (isa<graph::ConvOp>(op) && !Stencil::match(op)))
    return false;
  bool resultMatters = llvm::any_of(op->getResults(), [&](Value result) { return sensitive.contains(result); });
  if (auto map = dyn_cast<graph::MapOp>(op)) {
    Effect effect = effectOf(map, use);
    return effect == Effect::Magnifies || (effect == Effect::PassesOn && resultMatters && !addsOffset(map, use));
  }
  // A branch's results are its yields. What a loop carries is not followed, and so is taken to matter.
  if (isa<graph::YieldOp>(op) && isa<graph::IfOp>(op->getParentOp()))
    return sensitive.contains(op->getParentOp()->getResult(use.getOperandNumber()));
  return resultMatters || isa<graph::SortOp, graph::WhileOp, graph::YieldOp>(op);
}

} // namespace

void markPlainConvolutions(mlir::ModuleOp module) {
  SmallVector<graph::ConvOp> candidates;
  mainOf(module).walk([&](graph::ConvOp conv) {
    if (suitsWinograd(conv) && elementOf(conv).isFloat() && deviceOf(conv.getOperation()) == Device::Cpu &&
        isStaticConstant(conv.getFilter()))
      candidates.push_back(conv);
  });
  if (candidates.empty())
    return;
  llvm::DenseSet<Value> sensitive;
  mainOf(module).walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([&](Operation *op) {
    for (mlir::OpOperand &use : op->getOpOperands())
      if (isa<graph::TensorType>(use.get().getType()) && elementOf(use.get()).isFloat() && isSensitive(use, sensitive))
        sensitive.insert(use.get());
  });
  for (graph::ConvOp conv : candidates)
    if (sensitive.contains(conv) || !isTrained(conv.getFilter()))
      conv->setAttr(kPlainAttr, mlir::UnitAttr::get(conv.getContext()));
}

} // namespace pliant
