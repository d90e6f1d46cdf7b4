// First a mask is rewritten as a boolean tensor. That is then split into conditions which must all hold. One that
// compares a key's position with a bound, as causal masks, windows and lengths do, gives its range by a formula. Any
// other is searched at run time for its first and last key, once for all the heads and layers that share it.
#include "compiler/optimize/KeyRanges.h"

#include "compiler/analysis/Splat.h"
#include "compiler/interpret/Elements.h"
#include "compiler/interpret/Interpreter.h"
#include "compiler/ir/Builder.h"
#include "compiler/ir/Source.h"
#include "compiler/optimize/Simplify.h"
#include "compiler/rewrite/Cleanup.h"

#include "llvm/ADT/SetVector.h"

namespace pliant {
namespace {

using graph::Function;

/// A score that is lowered this far has a weight of exactly 0 beside any that is not.
constexpr double kHiding = -1e30;

bool isProduct(Value value) {
  return llvm::isa_and_present<graph::MatmulOp, graph::ConvOp, graph::AttentionOp>(value.getDefiningOp());
}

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

/// Whether a float is made from an input, a logarithm or a huge constant. If not, it is a bias, and not worth a search.
bool mayBeHuge(Value value) {
  constexpr int64_t kMostRead = 1 << 22;
  auto follows = [](Value result, Value operand) { return !isProduct(result) && elementOf(operand).isFloat(); };
  return llvm::any_of(sourcesOf(value, follows), [](Value source) {
    Operation *op = source.getDefiningOp();
    if (!llvm::isa_and_present<graph::ConstantOp>(op))
      return !op || op->getNumRegions() > 0 || mapOf(source, Function::Log);
    return !provablyLessEqual(typeOf(source).getNumElements(), kMostRead) ||
           llvm::any_of(interpreter::readAll<double>(evaluateConstant(source)),
                        [](double x) { return std::abs(x) >= -kHiding; });
  });
}

/// Whether all the elements are other than 0, or none is, if that is known.
std::optional<bool> truthOf(Value value) {
  if (auto integer = llvm::dyn_cast_if_present<mlir::IntegerAttr>(splatOf(value)))
    return !integer.getValue().isZero();
  return floatSplatOf(value) ? std::optional(floatSplatOf(value) != 0.0) : std::nullopt;
}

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
  explicit Finder(graph::AttentionOp attention) : attention(attention), b(attention), i64(b.getI64Type()) {}

  void run() {
    Value scores = attention.getScores(), visible = mayMask(behindViews(scores)) ? visibleIn(scores) : nullptr;
    if (!visible || (isFinite && isIncomplete))
      return;
    auto [first, end, hasHoles] = rangeWhere(visible, true);
    if (!hasHoles)
      visible = b.full(b.getI1Type(), shapeOf(scores), 1);
    // If a finite number lowers all of a query's scores, they still share its weight, so none of them is hidden.
    if (isFinite) {
      Value isBlind = map(Function::LessEqual, {end, first ? first : like(end, 0)});
      first = first ? map(Function::Select, {isBlind, like(end, 0), first}) : first;
      end = map(Function::Select, {isBlind, like(end, shapeOf(scores).back()), end});
      visible = hasHoles ? map(Function::Or, {visible, b.broadcast(isBlind, shapeOf(scores))}) : visible;
    }
    attention->insertOperands(graph::AttentionOp::kFirstRangeOperand, {first ? first : like(end, 0), end, visible});
  }

private:
  Value map(Function function, mlir::ValueRange inputs) {
    Value wide = b.map(function, inputs), narrow = narrowMap(b, wide.getDefiningOp());
    return narrow ? narrow : wide;
  }
  Value like(Value other, Dim number) { return b.broadcast(b.dims(elementOf(other), {}, number), shapeOf(other)); }
  Value negated(Value x) { return map(Function::Xor, {x, b.full(elementOf(x), shapeOf(x), 1)}); }
  Value clamp(Value x, Value least, Value most) { return map(Function::Min, {map(Function::Max, {x, least}), most}); }
  /// Either operand may be null, and then the other is the result.
  Value combine(Function function, Value x, Value y) { return x && y ? map(function, {x, y}) : x ? x : y; }

  /// A copy of `view` that reads `input` and gives `shape`.
  Value viewOf(Operation *view, Value input, ArrayRef<Dim> shape) {
    Operation *copy = b.clone(*view);
    copy->setOperand(0, input);
    copy->getResult(0).setType(graph::TensorType::get(elementOf(input), shape));
    return b.adopt(copy);
  }

  /// The op behind `value`. A graph may share its values so often that a walk of it would not end, so after many steps
  /// this gives null.
  Operation *lookInto(Value value) { return --steps < 0 ? nullptr : value.getDefiningOp(); }

  /// False where `x`, which is the scores or a part of them, hides its key. Null if it hides none.
  Value visibleIn(Value x) {
    if (std::optional<double> number = floatSplatOf(x)) {
      isFinite |= *number <= kHiding && std::isfinite(*number);
      return *number <= kHiding ? b.full(b.getI1Type(), shapeOf(x), 0) : nullptr;
    }
    Operation *op = lookInto(x);
    if (isView(op)) {
      Value visible = visibleIn(op->getOperand(0));
      return visible ? viewOf(op, visible, shapeOf(x)) : nullptr;
    }
    auto is = [&](Function function) { return op && mapOf(x, function); };
    if (is(Function::Add) || is(Function::Sub)) {
      Value left = visibleIn(op->getOperand(0)), right = op->getOperand(1);
      return combine(Function::And, left, visibleIn(is(Function::Add) ? right : map(Function::Neg, right)));
    }
    if (is(Function::Max) && floatSplatOf(op->getOperand(1)).value_or(0) <= kHiding) {
      isFinite = true;
      return visibleIn(op->getOperand(0));
    }
    if (is(Function::Select) && !followsProduct(op->getOperand(0))) {
      Value taken = visibleIn(op->getOperand(1)), other = visibleIn(op->getOperand(2));
      if (!taken && !other)
        return {};
      // A kernel has the mask itself at hand, but would have to compute its condition again.
      if (splatOf(op->getOperand(1)) && splatOf(op->getOperand(2)))
        return exceedsHiding(x);
      Value all = b.full(b.getI1Type(), shapeOf(x), 1);
      return map(Function::Select, {op->getOperand(0), taken ? taken : all, other ? other : all});
    }
    if (followsProduct(x)) {
      isIncomplete |= llvm::any_of(elementwiseSourcesOf(x), mayMask) && mayBeHuge(x);
      return {};
    }
    if (!mayBeHuge(x))
      return {};
    isFinite = true;
    return exceedsHiding(x);
  }

  /// This holds for a NaN, which must reach the result.
  Value exceedsHiding(Value mask) {
    return negated(b.map(Function::LessEqual, {mask, b.full(elementOf(mask), shapeOf(mask), kHiding)}));
  }

  /// The range of the keys at which `x != 0` is `sense`. If `isFinite`, its first key is one of those unless it is
  /// empty, so it tells exactly which queries see nothing.
  KeyRange rangeWhere(Value x, bool sense) {
    Dim keys = shapeOf(x).back();
    auto holds = [&] { return sense ? b.convert(x, b.getI1Type()) : negated(b.convert(x, b.getI1Type())); };
    if (keys == 1)
      return {nullptr, b.convert(holds(), i64)};
    Operation *op = lookInto(x);
    if (keepsKeys(op)) {
      KeyRange range = rangeWhere(op->getOperand(0), sense);
      Dim before = shapeOf(op->getOperand(0)).back();
      for (Value *bound : {&range.first, &range.end}) {
        *bound = *bound ? viewOf(op, *bound, perQuery(x)) : nullptr;
        // A broadcast stretches one key to all of them, or else changes nothing.
        if (*bound && before != keys)
          *bound = isa<graph::BroadcastOp>(op) ? map(Function::Mul, {*bound, like(*bound, keys - before + 1)})
                                               : map(Function::Min, {*bound, like(*bound, keys)});
      }
      return range;
    }
    auto mapped = llvm::dyn_cast_if_present<graph::MapOp>(op);
    std::optional<KeyRange> range = mapped ? rangeOfMap(mapped, sense) : std::nullopt;
    return range ? *range : search(holds());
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
    if (graph::MapOp choice = mapOf(x, Function::Select); choice && function == Function::LessEqual) {
      std::optional<double> limit = floatSplatOf(y), taken = floatSplatOf(choice.getInputs()[1]),
                            other = floatSplatOf(choice.getInputs()[2]);
      if (limit && taken && other && (taken <= limit) != (other <= limit))
        return rangeWhere(choice.getInputs()[0], sense == (taken <= limit));
    }
    if (function == Function::Less || function == Function::LessEqual)
      return rangeBelow(sense ? x : y, sense ? y : x, /*orEqual=*/sense == (function == Function::LessEqual));
    return std::nullopt;
  }

  std::optional<KeyRange> intersect(Value x, bool senseOfX, Value y, bool senseOfY) {
    if (truthOf(x) == senseOfX || truthOf(y) == senseOfY)
      return truthOf(x) == senseOfX ? rangeWhere(y, senseOfY) : rangeWhere(x, senseOfX);
    KeyRange one = rangeWhere(x, senseOfX), other = rangeWhere(y, senseOfY);
    bool hasHoles = one.hasHoles || other.hasHoles;
    if (isFinite && hasHoles && !one.isPrefix() && !other.isPrefix())
      return std::nullopt;
    return {{combine(Function::Max, one.first, other.first), map(Function::Min, {one.end, other.end}), hasHoles}};
  }

  std::optional<KeyRange> rangeBelow(Value lower, Value upper, bool orEqual) {
    std::optional<Line> low = lineOf(lower), high = lineOf(upper);
    if (!low || !high || std::abs(low->slope - high->slope) != 1)
      return std::nullopt;
    // A window with no limit may be written as the largest integer, and the difference must not wrap.
    Value least = b.full(i64, perQuery(lower), -0x1p61), most = b.full(i64, perQuery(lower), 0x1p61);
    Value gap = map(Function::Sub, {clamp(high->start, least, most), clamp(low->start, least, most)});
    Value zero = like(gap, 0), keys = like(gap, shapeOf(lower).back());
    if (low->slope > high->slope)
      return {{nullptr, clamp(map(Function::Add, {gap, like(gap, orEqual)}), zero, keys)}};
    return {{clamp(map(Function::Sub, {like(gap, !orEqual), gap}), zero, keys), keys}};
  }

  std::optional<Line> lineOf(Value x) {
    if (!elementOf(x).isSignlessInteger(32) && !elementOf(x).isSignlessInteger(64))
      return std::nullopt;
    Dim keys = shapeOf(x).back();
    if (keys == 1)
      return {{b.convert(x, i64), 0}};
    Operation *op = lookInto(x);
    if (auto iota = llvm::dyn_cast_if_present<graph::IotaOp>(op))
      return {{b.iota(i64, perQuery(x), iota.getAxisAttr().getInt()), iota.getAxisAttr().getInt() == rankOf(x) - 1}};
    if (keepsKeys(op)) {
      std::optional<Line> line = lineOf(op->getOperand(0));
      if (!line || (isa<graph::BroadcastOp>(op) && line->slope != 0 && shapeOf(op->getOperand(0)).back() != keys))
        return std::nullopt;
      return {{viewOf(op, line->start, perQuery(x)), line->slope}};
    }
    bool adds = mapOf(x, Function::Add);
    if (!op || (!adds && !mapOf(x, Function::Sub)))
      return std::nullopt;
    std::optional<Line> left = lineOf(op->getOperand(0)), right = lineOf(op->getOperand(1));
    if (!left || !right)
      return std::nullopt;
    return {{map(adds ? Function::Add : Function::Sub, {left->start, right->start}),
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
    Value reach = b.map(Function::Select, {b.convert(isEnd, b.getI1Type()), b.map(Function::Add, {key, like(key, 1)}),
                                           b.map(Function::Sub, {like(key, keys), key})});
    reach = b.map(Function::Select, {b.broadcast(b.reshape(holds, row), rows), reach, like(key, 0)});
    Value reaches = b.reduce(graph::Combiner::Max, reach, axis);
    row.back() = 1;
    auto side = [&](int64_t number) {
      starts.end()[-2] = number;
      return b.convert(b.reshape(b.slice(reaches, starts, row), perQuery(holds)), i64);
    };
    Value fromBack = side(0);
    return {map(Function::Sub, {like(fromBack, keys), fromBack}), side(1), /*hasHoles=*/true};
  }

  graph::AttentionOp attention;
  GraphBuilder b;
  Type i64;
  int64_t steps = 256;
  bool isFinite = false;     ///< Some key may be hidden by a finite number.
  bool isIncomplete = false; ///< The scores may hold another mask, whose keys `visibleIn` could not tell.
};

} // namespace

void findKeyRanges(mlir::ModuleOp module) {
  mainOf(module).walk([](graph::AttentionOp attention) {
    if (!attention.getVisible())
      Finder(attention).run();
  });
  removeRedundantOps(mainOf(module));
}

} // namespace pliant
