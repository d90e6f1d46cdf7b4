#include "compiler/analysis/Scores.h"

#include "compiler/analysis/Positions.h"
#include "compiler/analysis/Splat.h"
#include "compiler/ir/HalfTypes.h"

#include <numeric>

namespace pliant {
namespace {

using graph::Function;

/// cuDNN moves 16 bytes at a time.
constexpr int64_t kElementsAtOnce = 8, kWidestHead = 256;

/// Follows `value` down to the product. Whatever scales that must come before the terms.
bool findTerms(Value value, Scores &scores, int &steps) {
  Operation *op = value.getDefiningOp();
  if (!op || --steps < 0 || !runTogether(op, scores.attention) || !op->hasOneUse())
    return false;
  auto follow = [&](unsigned number) { return findTerms(op->getOperand(number), scores, steps); };
  auto isPlain = [&] { return scores.addends.empty() && scores.conditions.empty(); };
  if (auto matmul = dyn_cast<graph::MatmulOp>(op)) {
    scores.scaled = scores.product = matmul;
    return true;
  }
  if (auto scaled = scaledOperandOf(value)) {
    if (!findTerms(scaled->first, scores, steps) || !isPlain())
      return false;
    scores.scale *= scaled->second;
    scores.scaled = value;
    return true;
  }
  // Exporters keep the sum of two masks finite in this way.
  if (isa<graph::ReshapeOp>(op) || floatSplatOf(operandOfMap(value, Function::Max, 1)).value_or(0) < -6e4)
    return follow(0);
  const bool selects = mapOf(value, Function::Select);
  if (!selects && !mapOf(value, Function::Add))
    return false;
  for (unsigned side : {0, 1}) {
    const Scores before = scores;
    if (follow(selects + side)) {
      if (selects)
        scores.conditions.emplace_back(op->getOperand(0), side == 0);
      else
        scores.addends.push_back(op->getOperand(1 - side));
      return true;
    }
    scores = before;
  }
  return false;
}

/// [rows, heads], where the heads are a number.
Shape splitBatch(ArrayRef<Dim> batch) {
  for (size_t axis = 1; axis < batch.size(); ++axis)
    if (product(batch.drop_front(axis)).constant())
      return {product(batch.take_front(axis)), product(batch.drop_front(axis))};
  int64_t heads = 0;
  for (const Term &term : product(batch).terms())
    heads = std::gcd(heads, term.coefficient);
  return {floorDiv(product(batch), std::max<int64_t>(heads, 1)), heads};
}

Dim slotAmong(Dim live) { return Dim::index("slot", live); }

/// Whether the element is that of `position` in `row`, in a tensor with one for each.
bool isOfPosition(const Element &element, const Scores &scores, Dim position) {
  Element holder = skipViews(element);
  return offsetOf(holder.index, shapeOf(holder.tensor)) == scores.loops[0] * scores.shape[2] + position;
}

/// The gather that makes `element`, if that spreads the `live` positions out and the element is that of `position`.
graph::GatherOp spreadOf(const Element &element, const Scores &scores, Dim position, Dim live) {
  auto gather = element.tensor.getDefiningOp<graph::GatherOp>();
  if (!movesPositions(gather) || gather.getIndices().size() != 1 ||
      !isOfPosition({gather.getIndices()[0], element.index}, scores, position))
    return {};
  for (auto [source, size] : llvm::zip(gather.getSources(), shapeOf(gather.getInput())))
    if (source < 0 && size != live)
      return {};
  return gather;
}

/// Whether the element, which belongs to the key at the scores' last loop, is 0 if that key is not among the `live`.
bool vanishesWithKey(Element element, const Scores &scores, Dim live, int depth = 0) {
  constexpr int kDeepest = 8;
  element = skipViews(element);
  if (spreadOf(element, scores, scores.loops[3], live))
    return true;
  Operation *op = depth < kDeepest ? element.tensor.getDefiningOp() : nullptr;
  auto vanishes = [&](Value operand) {
    Index index = element.index;
    if (auto concat = dyn_cast<graph::ConcatOp>(op))
      index[concat.getAxis()] = Dim::index("piece" + std::to_string(depth), shapeOf(operand)[concat.getAxis()]);
    return vanishesWithKey({operand, index}, scores, live, depth + 1);
  };
  auto is = [&](auto... functions) { return op && (mapOf(element.tensor, functions) || ...); };
  if (is(Function::Mul))
    return llvm::any_of(op->getOperands(), vanishes);
  if (is(Function::Div, Function::Neg, Function::Cast))
    return vanishes(op->getOperand(0));
  if (is(Function::Add, Function::Sub, Function::Select) || llvm::isa_and_present<graph::ConcatOp>(op))
    return llvm::all_of(op->getOperands().drop_front(is(Function::Select)), vanishes);
  return false;
}

/// The sources in the packed tensor from which the deepest of `padded` is spread out.
SmallVector<Source> packedSourcesOf(const Source &padded, const Scores &scores, Dim position, Dim live) {
  graph::GatherOp gather = spreadOf(padded.element, scores, position, live);
  if (!gather || !runTogether(gather, scores.attention))
    return {};
  Index index;
  for (int64_t source : gather.getSources())
    index.push_back(source < 0 ? slotAmong(live) : padded.element.index[source]);
  SmallVector<Source> sources = sourcesOf({gather.getInput(), index}, scores.attention, /*throughScales=*/true);
  for (Source &source : sources) {
    source.path.append(padded.path);
    source.path.push_back(gather);
    source.scale *= padded.scale;
  }
  return sources;
}

/// `loops` are over rows, heads, positions and a head's width.
std::optional<LibraryTensor> describeHeads(Role role, Value base, Dim offset, Index loops, Shape sizes,
                                           std::optional<Dim> live) {
  if (live) {
    loops[0] = 0;
    loops[2] = slotAmong(*live);
  }
  std::optional<Strides> strides = stridesOf(offset, loops);
  if (!strides || strides->steps[3] != 1 || mod(strides->offset, kElementsAtOnce) != 0)
    return std::nullopt;
  Shape &steps = strides->steps;
  if (live) {
    // The lengths bound a ragged tensor, so one plan can serve many paddings.
    constexpr int64_t kBucket = 128;
    if (!steps[2].constant())
      return std::nullopt;
    sizes[2] = roundUp(sizes[2], kBucket);
    steps[0] = steps[2] * sizes[2];
  }
  for (size_t axis : {1, 2, 0}) {
    // cuDNN looks at the stride of an axis of size 1 too.
    if (sizes[axis] == 1)
      steps[axis] = axis == 0 ? max(steps[1] * sizes[1], steps[2] * sizes[2]) : sizes[3];
    else if (steps[axis] == 0 || !provablyLessEqual(0, steps[axis]) || mod(steps[axis], kElementsAtOnce) != 0)
      return std::nullopt;
  }
  return LibraryTensor{role, base, strides->offset, sizes, steps};
}

/// The reshapes and transposes that alone read `at`, one after another, and any cast to 16 bits before a pack.
SmallVector<Element> viewsAfter(Element at) {
  SmallVector<Element> chain{at};
  while (Operation *op = onlyReaderOf(at.tensor)) {
    const bool narrows = mapOf(op->getResult(0), Function::Cast) && isHalf(elementOf(op->getResult(0))) &&
                         llvm::isa_and_present<graph::PackOp>(onlyReaderOf(op->getResult(0)));
    if ((!narrows && !isa<graph::ReshapeOp, graph::TransposeOp>(op)) ||
        !runTogether(op, chain[0].tensor.getDefiningOp()))
      break;
    at = chain.emplace_back(Element{op->getResult(0), resultIndex(op, at.index)});
  }
  return chain;
}

bool describeResult(const Scores &scores, LibraryForm &form) {
  graph::AttentionOp attention = scores.attention;
  Shape sizes = scores.shape;
  sizes[3] = shapeOf(attention).back();
  Index loops = loopIndex(sizes);
  SmallVector<Element> chain = viewsAfter({attention, reshapeIndex(loops, sizes, shapeOf(attention))});
  std::optional<LibraryTensor> result;
  if (graph::PackOp pack = findPackOf(attention)) {
    Index index = chain.back().index;
    Dim live = shapeOf(pack)[0];
    if (!isOfPosition({pack.getSlots(), {index[0], index[1]}}, scores, loops[2]))
      return false;
    index.erase(index.begin());
    index[0] = slotAmong(live);
    result = describeHeads(Role::Result, pack, offsetOf(index, shapeOf(pack)), loops, sizes, live);
    form.ops.insert(pack);
  } else {
    for (; !chain.empty(); chain.pop_back())
      if (const auto &[end, index] = chain.back(); !end.getDefiningOp<graph::ReshapeOp>())
        if (result = describeHeads(Role::Result, end, offsetOf(index, shapeOf(end)), loops, sizes, std::nullopt);
            result)
          break;
  }
  for (const Element &each : chain)
    form.ops.insert(each.tensor.getDefiningOp());
  if (result)
    form.tensors.push_back(*result);
  return result.has_value();
}

bool describeBias(const Scores &scores, Value bias, LibraryForm &form) {
  for (const auto sources = sourcesOf(scores.elementOf(bias), scores.attention);
       const Source &source : llvm::reverse(sources)) {
    std::optional<Strides> strides = stridesOf(source.offset(), scores.loops);
    if (!strides || strides->steps[3] != 1 || strides->steps[2] != scores.shape[3] ||
        strides->steps[1] != scores.shape[2] * scores.shape[3] || strides->offset != 0)
      continue;
    Shape sizes = scores.shape, steps = strides->steps;
    if (steps[0] == 0)
      sizes[0] = 1;
    else if (steps[0] != steps[1] * sizes[1])
      continue;
    steps[0] = steps[1] * sizes[1];
    form.tensors.push_back({Role::Bias, source.element.tensor, 0, sizes, steps});
    form.ops.insert_range(source.path);
    return true;
  }
  return false;
}

constexpr std::array<std::pair<Role, Role>, 4> kStarts{{{Role::Left, Role::LeftStarts},
                                                        {Role::Right, Role::RightStarts},
                                                        {Role::Values, Role::ValuesStarts},
                                                        {Role::Result, Role::ResultStarts}}};

} // namespace

std::optional<Scores> Scores::of(graph::AttentionOp attention) {
  Scores scores{.attention = attention};
  ArrayRef<Dim> shape = shapeOf(attention.getScores());
  if (int steps = 64;
      !findTerms(attention.getScores(), scores, steps) || shapeOf(scores.product).take_back(2) != shape.take_back(2))
    return std::nullopt;
  scores.shape = splitBatch(shape.drop_back(2));
  llvm::append_range(scores.shape, shape.take_back(2));
  if (llvm::is_contained(scores.shape, 0))
    return std::nullopt;
  scores.loops = loopIndex(scores.shape);
  return scores;
}

Element Scores::elementOf(Value tensor) const {
  Shape own = shape;
  Index index = loops;
  if (typeOf(tensor).getNumElements() != pliant::product(shape)) {
    own[3] = 1;
    index[3] = 0;
  }
  return {tensor, reshapeIndex(index, own, shapeOf(tensor))};
}

std::optional<HeadsInMemory> findHeads(const Scores &scores, Role role, std::optional<Dim> live) {
  graph::AttentionOp attention = scores.attention;
  Value operand = role == Role::Values ? attention.getValues() : scores.product->getOperand(role == Role::Left ? 0 : 1);
  const int64_t heads = *scores.shape[1].constant();
  Shape whole = scores.shape;
  whole[2] = scores.shape[role == Role::Left ? 2 : 3];
  whole[3] = shapeOf(operand).end()[role == Role::Right ? -2 : -1];
  if (mod(whole[3], kElementsAtOnce) != 0 || whole[3].constant().value_or(INT64_MAX) > kWidestHead)
    return std::nullopt;

  std::optional<HeadsInMemory> best;
  for (int64_t group = 1; group <= (role == Role::Left ? 1 : heads); ++group) {
    if (heads % group != 0)
      continue;
    Shape sizes = whole, shape = whole;
    sizes[1] = heads / group;
    Index loops = loopIndex(sizes), index = loops;
    index[1] = loops[1] * group + Dim::index("member", group);
    if (role == Role::Right) {
      std::swap(shape[2], shape[3]);
      std::swap(index[2], index[3]);
    }
    auto sources = sourcesOf({operand, reshapeIndex(index, shape, shapeOf(operand))}, attention, role != Role::Values);
    if (live)
      sources = packedSourcesOf(sources.back(), scores, loops[2], *live);
    for (const Source &source : sources)
      if (auto tensor = describeHeads(role, source.element.tensor, source.offset(), loops, sizes, live);
          tensor && (role != Role::Values || source.scale == 1) &&
          (!best || source.path.size() >= best->source.path.size()))
        best = {*tensor, source};
  }
  return best;
}

bool hasOnlyLiveKeys(const Scores &scores, Dim live) {
  auto vanishes = [&](Value operand, size_t keyAxis) {
    Shape shape = scores.shape;
    Index index = scores.loops;
    const size_t other = keyAxis == 2 ? 3 : 2;
    shape[keyAxis] = scores.shape[3];
    index[keyAxis] = scores.loops[3];
    shape[other] = shapeOf(operand).take_back(2)[other - 2];
    index[other] = Dim::index("channel", shape[other]);
    return vanishesWithKey({operand, reshapeIndex(index, shape, shapeOf(operand))}, scores, live);
  };
  return vanishes(scores.product->getOperand(1), 3) && vanishes(scores.attention->getOperand(1), 2);
}

graph::PackOp findPackOf(graph::AttentionOp attention) {
  Value last = viewsAfter({attention, loopIndex(shapeOf(attention))}).back().tensor;
  return llvm::dyn_cast_if_present<graph::PackOp>(onlyReaderOf(last));
}

std::optional<LibraryForm> formOfScores(const Scores &scores) {
  LibraryForm form{.formula = LibraryFormula::Attention, .scale = scores.scale};
  form.guard = min(0, scores.shape[2] - kLeastLibraryQueries);
  graph::PackOp pack = findPackOf(scores.attention);
  if (!describeResult(scores, form) || (pack && scores.shape[2] != scores.shape[3]))
    return std::nullopt;
  for (Role role : {Role::Left, Role::Right, Role::Values}) {
    auto heads = findHeads(scores, role, pack ? std::optional(shapeOf(pack)[0]) : std::nullopt);
    if (!heads)
      return std::nullopt;
    form.tensors.push_back(heads->tensor);
    form.ops.insert_range(heads->source.path);
    form.scale *= heads->source.scale;
  }
  // The kernel finds a row's greatest score before it scales them.
  if (!std::isnormal(static_cast<float>(form.scale)) || form.scale < 0)
    return std::nullopt;
  // Packing moves positions, so a bias would no longer fit them.
  for (Value addend : scores.addends)
    if (scores.isBias(addend) && (pack || form.find(Role::Bias) || !describeBias(scores, addend, form)))
      return std::nullopt;
  return form;
}

SmallVector<int64_t> raggedStepsOf(const LibraryForm &form) {
  SmallVector<int64_t> steps;
  if (form.end().getDefiningOp<graph::PackOp>())
    for (Role role : llvm::make_first_range(kStarts))
      if (int64_t step = *form.find(role)->strides[2].constant(); !llvm::is_contained(steps, step))
        steps.push_back(step);
  return steps;
}

std::optional<LibraryForm> formOfAttention(graph::AttentionOp attention) {
  auto spans = attention.getFirst() ? attention.getFirst().getDefiningOp<graph::SpansOp>() : nullptr;
  std::optional<Scores> scores = spans ? Scores::of(attention) : std::nullopt;
  std::optional<LibraryForm> form = scores ? formOfScores(*scores) : std::nullopt;
  if (!form || ArrayRef(raggedStepsOf(*form)) != spans.getSteps())
    return std::nullopt;
  form->ops.insert(spans);
  form->guard = min(form->guard, spans.getForm()[0] - 1);
  form->further = {spans.getForm()[0] - 1};
  Dim rows = scores->shape[0], width = shapeOf(spans.getTable())[1];
  if (width == 0)
    return form;
  auto addLine = [&](Role role, int64_t line, Dim length) {
    form->tensors.push_back({role, spans.getTable(), line * width, {length, 1, 1, 1}, {1, 1, 1, 1}});
  };
  addLine(Role::QueryLengths, 0, rows);
  addLine(Role::KeyLengths, 1, rows);
  if (ArrayRef<int64_t> steps = spans.getSteps(); !steps.empty())
    for (auto [role, starts] : kStarts)
      addLine(starts, 2 + llvm::find(steps, *form->find(role)->strides[2].constant()) - steps.begin(), rows + 1);
  return form;
}

} // namespace pliant
