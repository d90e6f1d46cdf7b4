#include "compiler/optimize/Masks.h"

#include "compiler/interpret/Elements.h"
#include "compiler/interpret/Interpreter.h"
#include "compiler/ir/Source.h"
#include "compiler/optimize/MaskBuilder.h"

#include "llvm/ADT/SetVector.h"

namespace pliant {
namespace {

using graph::Function;

/// `value`, and all that it is computed from through the operands that `follows` accepts.
llvm::SetVector<Value> sourcesOf(Value value, llvm::function_ref<bool(Value result, Value operand)> follows) {
  llvm::SetVector<Value> sources;
  sources.insert(value);
  for (size_t next = 0; next < sources.size(); ++next)
    if (Operation *op = sources[next].getDefiningOp())
      for (Value operand : op->getOperands())
        if (follows(sources[next], operand))
          sources.insert(operand);
  return sources;
}

llvm::SetVector<Value> elementwiseSourcesOf(Value value) {
  return sourcesOf(value, [](Value result, Value) {
    return isView(result.getDefiningOp()) || result.getDefiningOp<graph::MapOp>();
  });
}

/// Whether it is one of the maps that masks are applied with.
bool mayMask(Value value) {
  return llvm::any_of(std::array{Function::Add, Function::Sub, Function::Select, Function::Max},
                      [&](Function function) { return mapOf(value, function); });
}

bool followsProduct(Value value) { return llvm::any_of(elementwiseSourcesOf(value), isProduct); }

/// Whether a float is made from an input, a logarithm or a constant that `isLarge`. If not, it is a bias, and not worth
/// a search.
bool mayBe(Value value, bool (*isLarge)(double)) {
  constexpr int64_t kMostRead = 1 << 22;
  auto follows = [](Value result, Value operand) { return !isProduct(result) && elementOf(operand).isFloat(); };
  return llvm::any_of(sourcesOf(value, follows), [&](Value source) {
    Operation *op = source.getDefiningOp();
    if (!llvm::isa_and_present<graph::ConstantOp>(op))
      return !op || op->getNumRegions() > 0 || mapOf(source, Function::Log);
    return !provablyLessEqual(typeOf(source).getNumElements(), kMostRead) ||
           llvm::any_of(interpreter::readAll<double>(evaluateConstant(source)), isLarge);
  });
}

bool isHard(double number) { return -std::abs(number) <= kHardMask; }
bool isSoft(double number) { return -std::abs(number) <= kSoftMask && !isHard(number); }

/// Finds the keys whose scores a mask lowers to some limit.
class Reader {
public:
  /// With `findsAny`, the limit is `kNoMask` for masks of every kind.
  Reader(graph::AttentionOp attention, SoftMasks soft, bool findsAny)
      : b(attention), soft(soft), findsAny(findsAny), usualLimit(findsAny ? kNoMask : kHardMask) {
    if (Value scores = attention.getScores(); mayMask(behindViews(scores)))
      visible = visibleIn(scores, usualLimit);
  }

  Value visible;
  bool isFinite = false;     ///< Some key may be masked by a finite number.
  bool hasSoft = false;      ///< Some key may be masked by a soft mask.
  bool isIncomplete = false; ///< The scores may hold another mask, whose keys `visibleIn` could not tell.

private:
  double limitFor(Value mask) const {
    if (findsAny || soft == SoftMasks::None)
      return usualLimit;
    std::optional<SmallVector<Value>> inputs = inputsBehind(mask);
    return inputs && !inputs->empty() ? kSoftMask : kHardMask;
  }

  /// False where `x`, which is the scores or a part of them, masks its key. Null if it masks none. `limit` holds if it
  /// is one number.
  Value visibleIn(Value x, double limit) {
    if (std::optional<double> number = floatSplatOf(x)) {
      if (!(*number <= limit))
        return {};
      isFinite |= std::isfinite(*number);
      hasSoft |= !isHard(*number);
      return b.full(b.getI1Type(), shapeOf(x), 0);
    }
    Operation *op = b.lookInto(x);
    if (isView(op)) {
      Value inner = visibleIn(op->getOperand(0), usualLimit);
      return inner ? b.viewOf(op, inner, shapeOf(x)) : nullptr;
    }
    auto is = [&](Function function) { return op && mapOf(x, function); };
    if (is(Function::Add) || is(Function::Sub)) {
      Value left = visibleIn(op->getOperand(0), usualLimit), right = op->getOperand(1);
      right = visibleIn(is(Function::Add) ? right : b.apply(Function::Neg, right), usualLimit);
      return b.combine(Function::And, left, right);
    }
    if (is(Function::Max) && floatSplatOf(op->getOperand(1)).value_or(0) <= kHardMask) {
      isFinite = true;
      return visibleIn(op->getOperand(0), usualLimit);
    }
    if (is(Function::Select) && !followsProduct(op->getOperand(0)))
      return visibleInChoice(cast<graph::MapOp>(op));
    if (followsProduct(x)) {
      isIncomplete |=
          llvm::any_of(elementwiseSourcesOf(x), mayMask) && (mayBe(x, isHard) || (findsAny && mayBe(x, isSoft)));
      return {};
    }
    bool isSoftMask = (findsAny || (soft == SoftMasks::All && limitFor(x) == kSoftMask)) && mayBe(x, isSoft);
    if (!isSoftMask && !mayBe(x, isHard))
      return {};
    isFinite = true;
    hasSoft |= isSoftMask;
    return b.exceeds(x, isSoftMask ? limitFor(x) : usualLimit);
  }

  Value visibleInChoice(graph::MapOp choice) {
    mlir::ValueRange inputs = choice.getInputs();
    double limit = limitFor(inputs[0]);
    Value taken = visibleIn(inputs[1], limit), other = visibleIn(inputs[2], limit);
    if (!taken && !other)
      return {};
    // A kernel has the mask itself at hand, but would have to compute its condition again.
    if (splatOf(inputs[1]) && splatOf(inputs[2]))
      return b.exceeds(choice, limit);
    Value all = b.full(b.getI1Type(), shapeOf(choice), 1);
    return b.apply(Function::Select, {inputs[0], taken ? taken : all, other ? other : all});
  }

  MaskBuilder b;
  SoftMasks soft;
  bool findsAny;
  double usualLimit;
};

/// Whether one node of the source both masks the scores and attends.
bool masksItself(graph::AttentionOp attention) {
  SmallVector<std::string> nodes = nodeNames(attention.getLoc());
  return nodes.size() == 1 && nodes == nodeNames(attention.getScores().getLoc());
}

} // namespace

std::optional<SmallVector<Value>> inputsBehind(Value value) {
  llvm::SetVector<Value> sources = sourcesOf(value, [](Value result, Value) { return !isProduct(result); });
  if (llvm::any_of(sources, isProduct))
    return std::nullopt;
  return llvm::filter_to_vector(sources, llvm::IsaPred<mlir::BlockArgument>);
}

std::optional<Mask> findMask(graph::AttentionOp attention, SoftMasks soft) {
  if (soft == SoftMasks::Stated && !masksItself(attention))
    soft = SoftMasks::None;
  Reader masked(attention, soft, /*findsAny=*/false);
  if (!masked.visible || (masked.isFinite && masked.isIncomplete))
    return std::nullopt;
  if (!masked.hasSoft)
    return Mask{masked.visible, masked.isFinite ? masked.visible : nullptr};
  Reader lowered(attention, soft, /*findsAny=*/true);
  if (!lowered.visible || lowered.isIncomplete)
    return findMask(attention, SoftMasks::None);
  return Mask{masked.visible, lowered.visible};
}

} // namespace pliant
