// Reductions over axes and over windows. One whose region is no plain combiner runs that region on pairs of neighbours,
// again and again.
#include "compiler/analysis/Splat.h"
#include "compiler/import/Contents.h"
#include "compiler/import/Loop.h"
#include "compiler/import/stablehlo/Op.h"
#include "compiler/ir/Functions.h"

namespace pliant::importer::hlo {
namespace {

/// Takes the earlier values and then the later ones, and gives half as many.
using Combine = llvm::function_ref<Tensors(const Tensors &)>;

template <typename Body>
Tensors each(ArrayRef<Tensor> tensors, Body body) {
  return llvm::map_to_vector<2>(tensors, body);
}

/// Reduces the last axis away. Each initial value is used once, before all the others.
Tensors foldInPairs(Tensors lines, ArrayRef<Tensor> initial, Combine combine) {
  if (std::optional<int64_t> length = lines[0].size(-1).constant(); isShort(lines[0].size(-1))) {
    Tensors totals = each(initial, [&](Tensor start) { return start.scalar().expand(lines[0].shape().drop_back()); });
    for (int64_t position : llvm::seq(*length))
      totals = combine(joined<Tensor>(totals, each(lines, [&](Tensor line) { return line.at(-1, position); })));
    return totals;
  }
  for (auto [line, start] : llvm::zip(lines, initial))
    line = concat({start.scalar().expand(line.shapeWith(-1, 1)), line}, -1);
  auto halve = [&](const Tensors &now) {
    Dim length = now[0].size(-1), pairs = floorDiv(length, 2);
    auto from = [&](Dim start) {
      return each(now, [&](Tensor x) { return x.conform(now[0].shape(), "an input").slice(-1, start, pairs, 2); });
    };
    Tensors next = combine(joined<Tensor>(from(0), from(1)));
    for (auto [combined, line] : llvm::zip(next, now))
      combined = concat({combined, line.slice(-1, 2 * pairs, mod(length, 2))}, -1);
    return next;
  };
  while (lines[0].size(-1).constant() > 1)
    lines = halve(lines);
  auto trip = [&](Dim, const Tensors &now) {
    Tensors next = halve(now);
    return Trip{next, {}, isLess(1, next[0].size(-1))};
  };
  if (Dim length = lines[0].size(-1); length != 1)
    lines = repeat(lines[0].emitter(), kAnySize.most, lines, trip, isLess(1, length)).state;
  return each(lines, [](Tensor line) { return line.squeeze(-1); });
}

bool isIdentity(Tensor start, Combiner combiner) {
  if (auto number = floatSplatOf(start.value()))
    return *number == (combiner == Combiner::Sum       ? 0
                       : combiner == Combiner::Product ? 1
                       : combiner == Combiner::Min     ? kInfinity
                                                       : -kInfinity);
  auto integer = llvm::dyn_cast_if_present<mlir::IntegerAttr>(splatOf(start.value()));
  return integer && combiner == Combiner::Sum && integer.getValue().isZero();
}

/// `total` was combined without the initial value.
Tensor startingFrom(Tensor start, Combiner combiner, Tensor total) {
  return isIdentity(start, combiner) ? total : map(functionOf(combiner, total.element()), {start.scalar(), total});
}

/// The inputs, all of one shape, and their initial values.
std::pair<Tensors, Tensors> operandsOf(Op &op) {
  Tensors inputs, initial;
  for (size_t number = 0, count = std::max(op.source->getNumResults(), 1U); number < count; ++number) {
    inputs.push_back(op.input(number).conform(op.input(0).shape(), "an input"));
    initial.push_back(op.input(count + number).expectElementOf(inputs.back()));
  }
  return {inputs, initial};
}

/// As one last axis.
Tensor flattenLast(Tensor x, int64_t count) {
  return x.reshape(joined(x.shape().drop_back(count), product(x.shape().take_back(count))));
}

Tensors reduce(Op &op) {
  auto [inputs, initial] = operandsOf(op);
  Axes axes = op.integers("dimensions"), order = otherAxes(inputs[0].rank(), axes);
  if (std::optional<Combiner> combiner =
          plainCombiner(op.region(0), initial[0].dataType(), product(permute(inputs[0].shape(), axes))))
    return {startingFrom(initial[0], *combiner, inputs[0].reduce(*combiner, axes).squeeze(axes))};
  llvm::sort(axes);
  order.append(axes);
  return foldInPairs(each(inputs, [&](Tensor x) { return flattenLast(x.transpose(order), std::ssize(axes)); }), initial,
                     [&](const Tensors &both) { return op.runLifted(0, both, initial.size()); });
}

struct Windows {
  /// From attributes or, in the custom call, from the last five operands.
  Windows(Op &op, ArrayRef<Dim> input) {
    int64_t rank = std::ssize(input);
    size_t first = op.source->getNumOperands() - 5;
    sizes = op.list("window_dimensions", first, rank);
    strides = op.list("window_strides", first + 1, rank, 1);
    gaps = op.list("base_dilations", first + 2, rank, 1);
    dilations = op.list("window_dilations", first + 3, rank, 1);
    Shape padding = op.list("padding", first + 4, 2 * rank, 0);
    for (int64_t axis : llvm::seq(rank)) {
      for (Dim number : {sizes[axis], strides[axis], gaps[axis], dilations[axis]})
        op.emitter().require(number - 1, "has a window size, stride or dilation of ", number);
      gaps[axis] = gaps[axis] - 1;
      low.push_back(padding[2 * axis]);
      high.push_back(padding[2 * axis + 1]);
      Dim whole = low[axis] + input[axis] + max(input[axis] - 1, 0) * gaps[axis] + high[axis];
      counts.push_back(max(floorDiv(whole - (sizes[axis] - 1) * dilations[axis] - 1, strides[axis]) + 1, 0));
    }
  }

  /// [windows..., the elements of one].
  Tensor unfold(Tensor x, Tensor fill) const {
    Shape shape = joined(counts, sizes);
    Tensors indices;
    auto along = [&](int64_t axis) { return arange(x.emitter(), shape[axis]).along(axis, std::ssize(shape)); };
    for (int64_t axis : llvm::seq(x.rank()))
      indices.push_back(along(axis) * strides[axis] + along(x.rank() + axis) * dilations[axis]);
    return flattenLast(padded(x, fill, low, high, gaps).gather(indices, Axes(x.rank(), -1), shape), x.rank());
  }

  /// Running totals are written as windows as long as their axis.
  std::optional<Tensor> scan(Tensor x, Combiner combiner) const {
    auto isPlain = [&](int64_t axis) { return sizes[axis] == 1 && low[axis] == 0 && high[axis] == 0; };
    Axes others = llvm::filter_to_vector(llvm::seq(x.rank()), std::not_fn(isPlain));
    Shape ones(x.rank(), 1);
    if (others.size() != 1 || strides != ones || dilations != ones || gaps != Shape(x.rank(), 0) ||
        x.element().isInteger(1))
      return std::nullopt;
    int64_t axis = others[0];
    if (sizes[axis] != x.size(axis) || low[axis] + high[axis] != sizes[axis] - 1 || (low[axis] != 0 && high[axis] != 0))
      return std::nullopt;
    return high[axis] == 0 ? x.scan(combiner, axis) : x.flip(axis).scan(combiner, axis).flip(axis);
  }

  std::optional<Tensor> slide(Tensor x, Tensor fill, Combiner combiner) const {
    std::array<Axes, 3> fixed;
    for (auto [numbers, dims] : llvm::zip(fixed, std::array{sizes, strides, dilations}))
      for (Dim dim : dims) {
        if (!dim.constant())
          return std::nullopt;
        numbers.push_back(*dim.constant());
      }
    // The primitive leaves its padding out, which is the same as padding with the identity.
    bool pads = !isIdentity(fill, combiner) || gaps != Shape(x.rank(), 0) ||
                !llvm::all_of(low, [](Dim size) { return provablyLessEqual(0, size); });
    Emitter &emitter = x.emitter();
    return Tensor(emitter, emitter.make<graph::WindowOp>(
                               x.element(), counts, combiner, (pads ? padded(x, fill, low, high, gaps) : x).value(),
                               fixed[0], fixed[1], fixed[2], pads ? Shape(x.rank(), 0) : low));
  }

  Shape sizes, strides, gaps, dilations, low, high, counts;
};

Tensors reduceWindow(Op &op) {
  auto [inputs, initial] = operandsOf(op);
  Windows windows(op, inputs[0].shape());
  auto called = llvm::dyn_cast_if_present<mlir::ArrayAttr>(op.find("called_computations"));
  auto symbol = called && !called.empty() ? dyn_cast<mlir::FlatSymbolRefAttr>(called[0]) : nullptr;
  auto callee = symbol ? op.frame.program.functions.lookup<mlir::func::FuncOp>(symbol.getValue()) : nullptr;
  mlir::Region &body = callee && !callee.isExternal() ? callee.getBody() : op.region(0);
  if (std::optional<Combiner> combiner = plainCombiner(body, initial[0].dataType(), product(windows.sizes))) {
    bool repeats = isIdentity(initial[0], *combiner) || combiner == Combiner::Min || combiner == Combiner::Max ||
                   (combiner == Combiner::Product && initial[0].constantElements() == SmallVector<double>{1});
    std::optional<Tensor> totals = repeats ? windows.scan(inputs[0], *combiner) : std::nullopt;
    totals = totals ? totals : windows.slide(inputs[0], initial[0], *combiner);
    totals = totals ? totals : windows.unfold(inputs[0], initial[0]).reduce(*combiner, -1).squeeze(-1);
    return {startingFrom(initial[0], *combiner, *totals)};
  }
  for (auto [x, fill] : llvm::zip(inputs, initial))
    x = windows.unfold(x, fill);
  return foldInPairs(inputs, initial, [&](const Tensors &both) {
    return each(Frame(op.frame.program, &op.frame, true).run(body, both, initial.size()),
                [&](Tensor x) { return x.expand(both[0].shape()); });
  });
}

/// The padding has the position after the last, and loses against any element.
Tensor selectAndScatter(Op &op) {
  Emitter &emitter = op.emitter();
  Tensor x = op.input(0), start = op.input(2).scalar(), nowhere = scalarOf(emitter, x.count());
  Windows windows(op, x.shape());
  Tensor positions = arange(emitter, x.count()).reshape(x.shape());
  auto choose = [&](const Tensors &both) {
    Tensor keepsFirst = op.runLifted(0, {both[0], both[2]}, 1)[0];
    Tensor keeps = equal(both[3], nowhere) | (less(both[1], nowhere) & keepsFirst);
    return Tensors{where(keeps, both[0], both[2]), where(keeps, both[1], both[3])};
  };
  Tensor chosen = foldInPairs({windows.unfold(x, x.scalarLike(0)), windows.unfold(positions, nowhere)},
                              {x.scalarLike(0), nowhere}, choose)[1];
  std::optional<Combiner> combiner = combinerOf(op.region(1));
  if (!combiner)
    refuse("Pliant supports only a sum, product, minimum or maximum as its second region");
  Tensor source = op.input(1).conform(chosen.shape(), "its source");
  return start.expand(x.count() + 1)
      .scatter(chosen.flatten(), -1, source.flatten(), combiner)
      .slice(0, 0, x.count())
      .reshape(x.shape());
}

} // namespace

std::optional<Combiner> combinerOf(mlir::Region &region) {
  mlir::Block &block = region.front();
  Operation &op = block.front();
  if (block.getNumArguments() != 2 || block.getOperations().size() != 2 || op.getNumOperands() != 2 ||
      !llvm::equal(block.back().getOperands(), op.getResults()) || op.getNumResults() != 1 ||
      !std::ranges::is_permutation(llvm::to_vector(op.getOperands()), SmallVector<Value>(block.getArguments())))
    return std::nullopt;
  std::string kind = kindOf(&op);
  if (tensorTypeOf(op.getResult(0)).getElementType().isInteger(1))
    kind = kind == "or" || kind == "add" ? "maximum" : kind == "and" || kind == "multiply" ? "minimum" : kind;
  for (auto [name, combiner] : {std::pair("add", Combiner::Sum),
                                {"multiply", Combiner::Product},
                                {"minimum", Combiner::Min},
                                {"maximum", Combiner::Max}})
    if (kind == name)
      return combiner;
  return std::nullopt;
}

std::optional<Combiner> plainCombiner(mlir::Region &body, DataType type, Dim terms) {
  std::optional<Combiner> combiner = combinerOf(body);
  bool rounds = (combiner == Combiner::Sum || combiner == Combiner::Product) && isNarrow(type);
  return rounds && isShort(terms) ? std::nullopt : combiner;
}

Rules reductionRules() {
  return {{"custom_call @stablehlo.dynamic_reduce_window", reduceWindow},
          {"reduce", reduce},
          {"reduce_window", reduceWindow},
          {"select_and_scatter", selectAndScatter}};
}

} // namespace pliant::importer::hlo
