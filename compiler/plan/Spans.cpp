#include "compiler/plan/Spans.h"

#include "compiler/analysis/Splat.h"
#include "compiler/ir/Builder.h"
#include "compiler/ir/Functions.h"
#include "compiler/ir/Plan.h"
#include "compiler/ir/Symbols.h"
#include "compiler/support/UniqueName.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

#include <numeric>

namespace pliant {
namespace {

using graph::Combiner;
using graph::Function;

/// What a value is made from. Later ones allow less.
enum class Origin : uint8_t {
  Sizes,  ///< And constants.
  Inputs, ///< By ops that are cheap enough for the host.
  Other,
};

Origin originOf(Value value) {
  constexpr size_t kMostOps = 512;
  Origin origin = Origin::Sizes;
  llvm::SetVector<Value> sources;
  sources.insert(value);
  for (size_t next = 0; next < sources.size(); ++next) {
    Operation *op = sources[next].getDefiningOp();
    if (!op && isa<mlir::func::FuncOp>(Value(sources[next]).getParentBlock()->getParentOp()))
      origin = Origin::Inputs;
    else if (!op || !mlir::isPure(op) || isa<graph::MatmulOp, graph::ConvOp, graph::AttentionOp>(op) || next > kMostOps)
      return Origin::Other;
    else
      sources.insert_range(op->getOperands());
  }
  return origin;
}

/// The terms of a sum, each with the sum's shape, through any views.
void splitSum(GraphBuilder &b, Value sum, SmallVector<Value> &terms, int depth = 0) {
  constexpr int kDeepest = 8;
  Operation *op = sum.getDefiningOp();
  if (depth > kDeepest || !mapOf(behindViews(sum), Function::Add))
    return terms.push_back(sum);
  for (Value operand : op->getOperands()) {
    const size_t first = terms.size();
    splitSum(b, operand, terms, depth + 1);
    for (Value &term : llvm::drop_begin(terms, isView(op) ? first : terms.size())) {
      Operation *view = b.clone(*op);
      view->setOperand(0, term);
      term = view->getResult(0);
    }
  }
}

/// An attention's addends, sorted by what cuDNN does with them.
struct Terms {
  SmallVector<Value> biases, masks;
};

std::optional<Terms> sortTerms(const Scores &scores) {
  graph::AttentionOp attention = scores.attention;
  GraphBuilder b(attention);
  SmallVector<Value> all;
  for (Value addend : scores.addends)
    if (scores.isBias(addend))
      splitSum(b, addend, all);
    else
      all.push_back(addend);
  Terms terms;
  for (Value term : all) {
    // A bias from the inputs may hide all of a query's keys, and cuDNN does not then give what the model says.
    const Origin origin = originOf(term);
    if (origin > (scores.isBias(term) ? Origin::Sizes : Origin::Inputs))
      return std::nullopt;
    const bool isMask = !scores.isBias(term) && (origin == Origin::Inputs || attention.getVisible());
    (isMask ? terms.masks : terms.biases).push_back(term);
  }
  auto isBias = [&](Value term) { return scores.isBias(term); };
  if (!terms.biases.empty() && (llvm::none_of(terms.biases, isBias) || !scores.conditions.empty()))
    return std::nullopt;
  return terms;
}

/// Adds the biases as one term, and then each mask.
void regroup(const Scores &scores, const Terms &terms) {
  graph::AttentionOp attention = scores.attention;
  GraphBuilder b(attention);
  ArrayRef<Dim> shape = shapeOf(attention.getScores());
  auto plus = [&](Value x, Value y) { return b.map(Function::Add, {b.reshape(x, shape), b.reshape(y, shape)}); };
  // The old sum is dead, and must not count as a reader.
  scores.scaled.use_begin()->set(
      GraphBuilder(*scores.scaled.user_begin()).full(b.getF32Type(), shapeOf(scores.scaled), 0));
  Value sum = plus(scores.scaled, std::accumulate(terms.biases.begin() + 1, terms.biases.end(), terms.biases[0], plus));
  attention.getScoresMutable().set(std::accumulate(terms.masks.begin(), terms.masks.end(), sum, plus));
}

/// Cuts pieces out of masks, and computes no more of them than that takes.
class MaskReader : public GraphBuilder {
public:
  MaskReader(const Scores &scores, bool isOnHost) : GraphBuilder(scores.attention), scores(scores), isOnHost(isOnHost) {
    if (!isOnHost)
      return;
    Operation *pinned = dims(getI32Type(), {}, Dim()).getDefiningOp();
    pinned->setDiscardableAttr(kPinAttr, getStringAttr(printValue(Device::Cpu)));
    actFor(pinned);
  }

  /// For the first head and the first `queries`: [rows, 1, queries, keys or 1].
  Value firstHeadOf(Value tensor, Dim queries) {
    Shape shape = scores.shape;
    shape[3] = typeOf(tensor).getNumElements() == product(shape) ? shape[3] : 1;
    return cornerOf(reshape(tensor, shape), {shape[0], 1, queries, shape[3]});
  }

  /// On the host, a copy of all that it is computed from.
  Value own(Value value) {
    Operation *op = value.getDefiningOp();
    if (isOnHost && op && !isa<graph::ConstantOp>(op) && !copies.contains(value)) {
      for (Value operand : op->getOperands())
        own(operand);
      adopt(clone(*op, copies)).setLoc(op->getLoc());
    }
    return copies.lookupOrDefault(value);
  }

  Value number(Value like, Dim value) { return broadcast(dims(elementOf(like), {}, value), shapeOf(like)); }

  /// A map of operands that are first stretched to one shape.
  Value apply(Function function, Value x, Value y) {
    Shape shape;
    for (auto [one, other] : llvm::zip_equal(shapeOf(x), shapeOf(y)))
      shape.push_back(one == 1 ? other : one);
    return map(function, {broadcast(x, shape), broadcast(y, shape)});
  }

  /// Of a row of slots: [rows, 1, 1, positions].
  Value liveOf(const Pick &pick) {
    Value slots = reshape(own(pick.slots), {scores.shape[0], 1, 1, scores.shape[2]});
    return map(Function::Less, {slots, number(slots, pick.live)});
  }

  /// How many keys each row has if its mask is plain: [rows, 1, 1, 1] of i32.
  Value lengths(const Pick *ragged) {
    if (ragged)
      return reduce(Combiner::Sum, convert(liveOf(*ragged), getI32Type()), 3);
    Value end = firstHeadOf(graph::AttentionOp(scores.attention).getEnd(), scores.shape[2]);
    end = reduce(Combiner::Max, end, 2);
    return convert(map(Function::Min, {map(Function::Max, {end, number(end, 0)}), number(end, scores.shape[3])}),
                   getI32Type());
  }

private:
  Value cornerOf(Value x, const Shape &shape) {
    if (shapeOf(x) == ArrayRef(shape))
      return own(x);
    Value &known = corners[{x, graph::TensorType::get(elementOf(x), shape)}];
    if (known)
      return known;
    Value corner;
    if (auto mapped = x.getDefiningOp<graph::MapOp>()) {
      auto inputs = llvm::map_to_vector(mapped.getInputs(), [&](Value input) { return cornerOf(input, shape); });
      corner = make<graph::MapOp>(elementOf(x), shape, mapped.getFunction(), inputs);
    } else if (auto stretched = x.getDefiningOp<graph::BroadcastOp>()) {
      Shape inner(shapeOf(stretched.getInput()));
      for (auto [size, whole, wanted] : llvm::zip_equal(inner, shapeOf(x), shape))
        size = size == whole ? wanted : whole == wanted || size == 1 ? size : min(size, wanted);
      corner = broadcast(cornerOf(stretched.getInput(), inner), shape);
    } else {
      corner = slice(own(x), Shape(shape.size(), 0), shape);
    }
    return corners[{x, corner.getType()}] = corner;
  }

  const Scores &scores;
  bool isOnHost;
  mlir::IRMapping copies;
  llvm::DenseMap<std::pair<Value, Type>, Value> corners;
};

/// What decides which keys a query sees, and whether their scores are left alone.
struct Masks {
  Masks(const Scores &scores, ArrayRef<Value> addends, bool hasDeadQueries)
      : addends(addends), conditions(scores.conditions) {
    graph::AttentionOp attention = scores.attention;
    first = attention.getFirst();
    end = attention.getEnd();
    conditions.emplace_back(attention.getVisible(), true);
    if (mlir::Attribute zero = hasDeadQueries ? splatOf(operandOfMap(end, Function::Select, 2)) : nullptr;
        zero && cast<mlir::IntegerAttr>(zero).getValue().isZero()) {
      hasRange = operandOfMap(end, Function::Select, 0);
      end = operandOfMap(end, Function::Select, 1);
    }
  }

  /// All but `hasRange`.
  SmallVector<Value> values() const {
    SmallVector<Value> all{first, end};
    all.append(addends);
    llvm::append_range(all, llvm::make_first_range(conditions));
    return all;
  }

  SmallVector<Value> addends;
  SmallVector<std::pair<Value, bool>> conditions; ///< The last is the attention's `visible`.
  Value first, end;
  Value hasRange; ///< Unless it is null, `end` holds only for the queries at which this is true.
};

/// Gives `form` as graph.spans defines it. With a `pick`, only the live queries count.
Value testMasks(const Scores &scores, const Masks &masks, const Pick *pick, bool isRagged) {
  MaskReader b(scores, /*isOnHost=*/true);
  const Dim rows = scores.shape[0], queries = scores.shape[2], keys = scores.shape[3];
  const bool areAlike =
      llvm::none_of(masks.values(), [&](Value each) { return variesWith(scores.elementOf(each), scores.loops[2]); });
  auto read = [&](Value tensor) { return b.firstHeadOf(tensor, areAlike ? min(queries, 1) : queries); };
  auto both = [&](Value x, Value y) { return b.apply(Function::And, x, y); };
  auto negated = [&](Value x) { return b.map(Function::Xor, {x, b.full(b.getI1Type(), shapeOf(x), 1)}); };
  auto all = [&](Value x) { return b.reduce(Combiner::Min, b.reduce(Combiner::Min, x, 3), {0, 2}); };
  auto bound = [&](Value tensor) {
    Value wide = read(tensor);
    return b.convert(b.map(Function::Min, {b.map(Function::Max, {wide, b.number(wide, 0)}), b.number(wide, keys)}),
                     b.getI32Type());
  };

  Value key = b.iota(b.getI32Type(), {1, 1, 1, keys}, 3);
  Value sees =
      both(b.apply(Function::LessEqual, bound(masks.first), key), b.apply(Function::Less, key, bound(masks.end)));
  sees = both(sees, read(masks.conditions.back().first));
  Value isPlain = b.full(b.getI1Type(), shapeOf(sees), 1);
  for (auto [condition, sense] : ArrayRef(masks.conditions).drop_back())
    isPlain = both(isPlain, sense ? read(condition) : negated(read(condition)));
  for (Value addend : masks.addends) {
    Value term = read(addend);
    isPlain = both(isPlain, b.map(Function::Equal, {term, b.full(elementOf(term), shapeOf(term), 0)}));
  }

  // The two forms lie along the axis of the heads, so that one kernel tests both and nothing quadratic is stored.
  Value lengths = b.lengths(isRagged ? pick : nullptr);
  Value wanted = isRagged ? b.liveOf(*pick) : b.apply(Function::Less, key, lengths);
  Value past = b.map(Function::Mul, {b.map(Function::Sub, {lengths, b.number(lengths, queries)}),
                                     b.number(lengths, min(abs(keys - queries), 1))});
  if (!areAlike) {
    Value last = b.apply(Function::Add, b.iota(b.getI32Type(), {1, 1, queries, 1}, 2), past);
    Value isFirstForm = negated(b.convert(b.iota(b.getI32Type(), {1, 2, 1, 1}, 1), b.getI1Type()));
    wanted = both(wanted, b.apply(Function::Or, isFirstForm, b.apply(Function::LessEqual, key, last)));
  }
  // 0 if a key is hidden, 1 if it is seen as it is, and otherwise 2.
  Value state =
      b.map(Function::Add, {b.convert(sees, b.getI32Type()), b.convert(both(sees, negated(isPlain)), b.getI32Type())});
  Value agrees = b.apply(Function::Equal, state, b.convert(wanted, b.getI32Type()));
  Value isDead = pick ? negated(b.reshape(b.liveOf(*pick), {rows, 1, queries, 1})) : nullptr;
  Value matches = all(isDead && !areAlike ? b.apply(Function::Or, agrees, isDead) : agrees);
  auto matchOf = [&](int64_t number) { return b.slice(matches, {0, number, 0, 0}, Shape(4, 1)); };
  Value form = b.convert(matchOf(0), b.getI32Type());
  if (!areAlike) {
    Value isCausal = both(matchOf(1), all(b.map(Function::LessEqual, {b.number(past, 0), past})));
    form = b.map(Function::Select, {isCausal, b.number(form, 2), form});
  }
  // A query without keys has a result that cuDNN does not give.
  Value holds = all(b.map(Function::Less, {b.number(lengths, 0), lengths}));
  if (masks.hasRange)
    holds = both(holds, all(b.apply(Function::Or, b.firstHeadOf(masks.hasRange, queries), isDead)));
  return b.map(Function::Select, {holds, form, b.number(form, 0)});
}

/// The live positions are found on the host. Otherwise the device has the mask already, and needs no copy.
Value buildTable(const Scores &scores, const Pick *ragged, ArrayRef<int64_t> steps) {
  MaskReader b(scores, /*isOnHost=*/ragged != nullptr);
  // Each line starts at a multiple of 16 bytes.
  const Dim rows = scores.shape[0], width = roundUp(rows + 1, 4);
  Value keys = b.reshape(b.lengths(ragged), {1, rows}), zero = b.full(b.getI32Type(), {}, 0);
  auto line = [&](Value values, Dim start) { return b.pad(values, zero, {0, start}, {1, width}); };
  SmallVector<Value> lines{line(ragged ? keys : b.number(keys, scores.shape[2]), 0), line(keys, 0)};
  for (int64_t step : steps) {
    Value ends = b.make<graph::ScanOp>(b.getI32Type(), shapeOf(keys), Combiner::Sum, keys, 1);
    lines.push_back(line(b.map(Function::Mul, {ends, b.number(ends, step)}), 1));
  }
  return b.concat(lines, 0);
}

/// Whether keys or values may be a cache that no kernel writes whole. A decoder mostly has too few queries for the
/// library, yet each of its steps would copy all of that cache.
bool mayBeCache(const Scores &scores, Value value) {
  while (isView(value.getDefiningOp()) || value.getDefiningOp<graph::MapOp>())
    value = value.getDefiningOp()->getOperand(0);
  const bool isReturned = llvm::any_of(value.getUsers(), llvm::IsaPred<mlir::func::ReturnOp>);
  return scores.shape[2] != scores.shape[3] && !(isReturned && value.getDefiningOp<graph::ConcatOp>()) &&
         !llvm::isa_and_present<graph::MatmulOp, graph::ConvOp>(value.getDefiningOp());
}

void giveWholeRanges(graph::AttentionOp attention) {
  GraphBuilder b(attention);
  ArrayRef<Dim> shape = shapeOf(attention.getScores());
  Shape perQuery(shape);
  perQuery.back() = 1;
  attention->setOperands({attention.getScores(), attention.getValues(), b.full(b.getI64Type(), perQuery, 0),
                          b.broadcast(b.dims(b.getI64Type(), {}, shape.back()), perQuery),
                          b.full(b.getI1Type(), shape, 1)});
}

} // namespace

bool Spans::add(graph::AttentionOp attention, const std::optional<Pick> &pick) {
  std::optional<Scores> scores = Scores::of(attention);
  if (!scores || provablyLessEqual(scores->shape[2], kLeastLibraryQueries - 1) ||
      (pick && shapeOf(pick->slots) != ArrayRef{scores->shape[0], scores->shape[2]}))
    return false;
  SmallVector<std::pair<Role, int64_t>> heads;
  for (Role role : {Role::Left, Role::Right, Role::Values}) {
    std::optional<HeadsInMemory> found = findHeads(*scores, role, std::nullopt);
    if (!found || (role != Role::Left && mayBeCache(*scores, found->tensor.base)))
      return false;
    heads.emplace_back(role, *found->tensor.sizes[1].constant());
  }
  const std::optional<Terms> terms = sortTerms(*scores);
  SmallVector<Value> others(attention->getOperands().drop_front(graph::AttentionOp::kFirstRangeOperand));
  llvm::append_range(others, llvm::make_first_range(scores->conditions));
  if (!terms ||
      llvm::any_of(others, [&](Value each) { return scores->isBias(each) || originOf(each) == Origin::Other; }))
    return false;

  const bool isRagged =
      pick && terms->biases.empty() && scores->shape[2] == scores->shape[3] && hasOnlyLiveKeys(*scores, pick->live);
  if (isRagged) {
    for (auto [role, distinct] : heads)
      if (!findHeads(*scores, role, pick->live))
        packOperand(*scores, role, distinct, *pick);
    packInPlace(*pick);
  } else if (!terms->biases.empty()) {
    regroup(*scores, *terms);
  }
  scores = Scores::of(attention);
  const std::optional<LibraryForm> form = scores ? formOfScores(*scores) : std::nullopt;
  if (!form)
    return isRagged;

  if (!attention.getVisible())
    giveWholeRanges(attention);
  GraphBuilder b(attention);
  const SmallVector<int64_t> steps = raggedStepsOf(*form);
  Dim known = 1;
  Value table;
  if (others.empty() && terms->masks.empty()) {
    table = b.constant(
        mlir::DenseElementsAttr::get(mlir::RankedTensorType::get({2, 0}, b.getI32Type()), ArrayRef<int32_t>()));
  } else {
    const Pick *picked = pick ? &*pick : nullptr;
    known = freshForm(attention);
    graph::BindOp::create(b, testMasks(*scores, Masks(*scores, terms->masks, picked != nullptr), picked, isRagged),
                          ArrayRef(known));
    table = buildTable(*scores, isRagged ? picked : nullptr, steps);
  }
  Value first = attention.getFirst();
  attention.getFirstMutable().assign(
      b.make<graph::SpansOp>(elementOf(first), shapeOf(first), first, table, ArrayRef(known), steps));
  return true;
}

Dim Spans::freshForm(Operation *op) {
  if (taken.empty())
    for (Dim symbol : symbolsIn(op->getParentOfType<mlir::func::FuncOp>()))
      taken[symbol.str()] = 1;
  return forms.emplace_back(Dim::symbol(uniqueName(taken, "mask_form"), {0, 2}));
}

void Spans::shareTests(mlir::func::FuncOp main) const {
  llvm::DenseMap<std::pair<Value, mlir::Block *>, Dim> firsts;
  std::unordered_map<Dim, Dim> renamed;
  main.walk([&](graph::BindOp bind) {
    if (bind.getSymbols().size() != 1 || !llvm::is_contained(forms, bind.getSymbols()[0]))
      return;
    if (auto [first, isNew] = firsts.try_emplace({bind.getInput(), bind->getBlock()}, bind.getSymbols()[0]); !isNew) {
      renamed[bind.getSymbols()[0]] = first->second;
      bind.erase();
    }
  });
  if (!renamed.empty())
    renameSymbols(main, renamed);
}

} // namespace pliant
