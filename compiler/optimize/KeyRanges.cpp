// A mask, as a boolean tensor, is split into conditions which must all hold. One that compares a key's position with a
// bound, as causal masks, windows and lengths do, gives its range by a formula. Any other is searched at run time for
// its first and last key, once for all the heads and layers that share it.
#include "compiler/optimize/KeyRanges.h"

#include "compiler/ir/Source.h"
#include "compiler/optimize/MaskBuilder.h"
#include "compiler/rewrite/Cleanup.h"

namespace pliant {
namespace {

using graph::Function;

Shape perQuery(Value tensor) {
  Shape shape(shapeOf(tensor));
  shape.back() = 1;
  return shape;
}

/// Whether `op` is a view that leaves each key in its place along the last axis, or else repeats the only one.
bool keepsKeys(Operation *op) {
  if (!isView(op) || rankOf(op->getOperand(0)) == 0)
    return false;
  Value input = op->getOperand(0), result = op->getResult(0);
  // A table of masks for every length may be far larger than the piece that is cut from it.
  if (auto slice = dyn_cast<graph::SliceOp>(op))
    return slice.getStarts().back() == 0 && slice.getSteps().back() == 1 && !typeOf(input).getStaticShape();
  if (auto transpose = dyn_cast<graph::TransposeOp>(op))
    return transpose.getPermutation().back() == rankOf(input) - 1;
  return isa<graph::BroadcastOp>(op) ||
         (shapeOf(input).back() == shapeOf(result).back() && product(perQuery(input)) == product(perQuery(result)));
}

/// The keys from `first`, or from 0 if that is null, up to `end`. Both have an element for each query.
struct KeyRange {
  Value first, end;
  bool hasHoles = false;
  bool isPrefix() const { return !first && !hasHoles; }
};

/// An integer that is `start + slope * key`.
struct Line {
  Value start;
  int64_t slope;
};

class Finder {
public:
  /// If `isExact`, a range's first key is one of those asked for unless it is empty, so it tells exactly which queries
  /// have none.
  Finder(graph::AttentionOp attention, bool isExact) : b(attention), i64(b.getI64Type()), isExact(isExact) {}

  /// The range of the keys at which `x != 0` is `sense`.
  KeyRange rangeWhere(Value x, bool sense) {
    Dim keys = shapeOf(x).back();
    if (keys == 1)
      return {nullptr, b.convert(b.holds(x, sense), i64)};
    Operation *op = b.lookInto(x);
    if (keepsKeys(op)) {
      KeyRange range = rangeWhere(op->getOperand(0), sense);
      Dim before = shapeOf(op->getOperand(0)).back();
      for (Value *bound : {&range.first, &range.end}) {
        *bound = *bound ? b.viewOf(op, *bound, perQuery(x)) : nullptr;
        // A broadcast stretches one key to all of them, or else changes nothing.
        if (*bound && before != keys)
          *bound = isa<graph::BroadcastOp>(op) ? b.apply(Function::Mul, {*bound, b.like(*bound, keys - before + 1)})
                                               : b.apply(Function::Min, {*bound, b.like(*bound, keys)});
      }
      return range;
    }
    auto mapped = llvm::dyn_cast_if_present<graph::MapOp>(op);
    std::optional<KeyRange> range = mapped ? rangeOfMap(mapped, sense) : std::nullopt;
    return range ? *range : search(b.holds(x, sense));
  }

private:
  Value clamp(Value x, Value least, Value most) {
    return b.apply(Function::Min, {b.apply(Function::Max, {x, least}), most});
  }

  std::optional<KeyRange> rangeOfMap(graph::MapOp op, bool sense) {
    Function function = op.getFunction();
    Value x = op.getInputs().front(), y = op.getInputs().back();
    bool isLogical = elementOf(op).isInteger(1);
    if (function == Function::Cast && (isLogical || elementOf(x).isInteger(1)))
      return rangeWhere(x, sense);
    if ((function == Function::Xor && isLogical && truthOf(y) == true) ||
        (function == Function::Equal && truthOf(y) == false))
      return rangeWhere(x, !sense);
    if (function == (sense ? Function::And : Function::Or) && isLogical)
      return intersect(x, sense, y, sense);
    if (function == Function::Select && truthOf(y) == !sense)
      return intersect(x, true, op.getInputs()[1], sense);
    if (function == Function::Select && truthOf(op.getInputs()[1]) == !sense)
      return intersect(x, false, y, sense);
    if (auto choice = conditionBehind(op))
      return rangeWhere(choice->first, sense == choice->second);
    if (function == Function::Less || function == Function::LessEqual)
      return rangeBelow(sense ? x : y, sense ? y : x, /*orEqual=*/sense == (function == Function::LessEqual));
    return std::nullopt;
  }

  std::optional<KeyRange> intersect(Value x, bool senseOfX, Value y, bool senseOfY) {
    if (truthOf(x) == senseOfX || truthOf(y) == senseOfY)
      return truthOf(x) == senseOfX ? rangeWhere(y, senseOfY) : rangeWhere(x, senseOfX);
    KeyRange one = rangeWhere(x, senseOfX), other = rangeWhere(y, senseOfY);
    bool hasHoles = one.hasHoles || other.hasHoles;
    if (isExact && hasHoles && !one.isPrefix() && !other.isPrefix())
      return std::nullopt;
    return {{b.combine(Function::Max, one.first, other.first), b.apply(Function::Min, {one.end, other.end}), hasHoles}};
  }

  std::optional<KeyRange> rangeBelow(Value lower, Value upper, bool orEqual) {
    std::optional<Line> low = lineOf(lower), high = lineOf(upper);
    if (!low || !high || std::abs(low->slope - high->slope) != 1)
      return std::nullopt;
    // A window with no limit may be written as the largest integer, and the difference must not wrap.
    Value least = b.full(i64, perQuery(lower), -0x1p61), most = b.full(i64, perQuery(lower), 0x1p61);
    Value gap = b.apply(Function::Sub, {clamp(high->start, least, most), clamp(low->start, least, most)});
    Value zero = b.like(gap, 0), keys = b.like(gap, shapeOf(lower).back());
    if (low->slope > high->slope)
      return {{nullptr, clamp(b.apply(Function::Add, {gap, b.like(gap, orEqual)}), zero, keys)}};
    return {{clamp(b.apply(Function::Sub, {b.like(gap, !orEqual), gap}), zero, keys), keys}};
  }

  std::optional<Line> lineOf(Value x) {
    if (!elementOf(x).isSignlessInteger(32) && !elementOf(x).isSignlessInteger(64))
      return std::nullopt;
    Dim keys = shapeOf(x).back();
    if (keys == 1)
      return {{b.convert(x, i64), 0}};
    Operation *op = b.lookInto(x);
    if (auto iota = llvm::dyn_cast_if_present<graph::IotaOp>(op))
      return {{b.iota(i64, perQuery(x), iota.getAxisAttr().getInt()), iota.getAxisAttr().getInt() == rankOf(x) - 1}};
    if (keepsKeys(op)) {
      std::optional<Line> line = lineOf(op->getOperand(0));
      if (!line || (isa<graph::BroadcastOp>(op) && line->slope != 0 && shapeOf(op->getOperand(0)).back() != keys))
        return std::nullopt;
      return {{b.viewOf(op, line->start, perQuery(x)), line->slope}};
    }
    bool adds = mapOf(x, Function::Add);
    if (!op || (!adds && !mapOf(x, Function::Sub)))
      return std::nullopt;
    std::optional<Line> left = lineOf(op->getOperand(0)), right = lineOf(op->getOperand(1));
    if (!left || !right)
      return std::nullopt;
    return {{b.apply(adds ? Function::Add : Function::Sub, {left->start, right->start}),
             adds ? left->slope + right->slope : left->slope - right->slope}};
  }

  /// One reduction finds both ends: how far the keys reach from the back of each row, and how far from its front.
  KeyRange search(Value holds) {
    Dim keys = shapeOf(holds).back();
    // The search counts in 32 bits, of which a vector holds twice as many as of 64.
    Shape room{INT32_MAX - keys};
    auto isSame = [&](graph::CheckOp check) { return room == check.getCondition(); };
    if (!provablyLessEqual(0, room[0]) && llvm::none_of(b.getBlock()->getOps<graph::CheckOp>(), isSame))
      graph::CheckOp::create(
          b, room, b.getStrArrayAttr({describeNode(b.getLoc()) + ": its mask of ", " keys is too long"}), keys);
    Shape row = perQuery(holds);
    row.push_back(keys);
    Shape rows = row, starts(row.size(), 0);
    rows.end()[-2] = 2;
    int64_t axis = rankOf(holds);
    Value key = b.iota(b.getI32Type(), rows, axis), isEnd = b.iota(b.getI32Type(), rows, axis - 1);
    Value reach = b.map(Function::Select, {b.convert(isEnd, b.getI1Type()), b.map(Function::Add, {key, b.like(key, 1)}),
                                           b.map(Function::Sub, {b.like(key, keys), key})});
    reach = b.map(Function::Select, {b.broadcast(b.reshape(holds, row), rows), reach, b.like(key, 0)});
    Value reaches = b.reduce(graph::Combiner::Max, reach, axis);
    row.back() = 1;
    auto side = [&](int64_t number) {
      starts.end()[-2] = number;
      return b.convert(b.reshape(b.slice(reaches, starts, row), perQuery(holds)), i64);
    };
    Value fromBack = side(0);
    return {b.apply(Function::Sub, {b.like(fromBack, keys), fromBack}), side(1), /*hasHoles=*/true};
  }

  MaskBuilder b;
  Type i64;
  bool isExact;
};

} // namespace

Value giveKeyRanges(graph::AttentionOp attention, const Mask &mask) {
  MaskBuilder b(attention);
  ArrayRef<Dim> shape = shapeOf(attention.getScores());
  KeyRange range = Finder(attention, mask.outweighs == mask.visible).rangeWhere(mask.visible, true);
  KeyRange needed = !mask.outweighs || mask.outweighs == mask.visible
                        ? range
                        : Finder(attention, /*isExact=*/true).rangeWhere(mask.outweighs, true);
  auto [first, end, hasHoles] = range;
  Value zero = b.like(end, 0), visible = hasHoles ? mask.visible : b.full(b.getI1Type(), shape, 1);
  Value isBlind = b.apply(Function::LessEqual, {needed.end, needed.first ? needed.first : zero});
  if (mask.outweighs) {
    first = first ? b.apply(Function::Select, {isBlind, zero, first}) : first;
    end = b.apply(Function::Select, {isBlind, b.like(end, shape.back()), end});
    visible = hasHoles ? b.apply(Function::Or, {visible, b.broadcast(isBlind, shape)}) : visible;
  }
  attention->setOperands({attention.getScores(), attention.getValues(), first ? first : zero, end, visible});
  return isBlind;
}

void findKeyRanges(mlir::ModuleOp module, SoftMasks soft) {
  mainOf(module).walk([&](graph::AttentionOp attention) {
    if (std::optional<Mask> mask = attention.getVisible() ? std::nullopt : findMask(attention, soft))
      giveKeyRanges(attention, *mask);
  });
  removeRedundantOps(mainOf(module));
}

} // namespace pliant
