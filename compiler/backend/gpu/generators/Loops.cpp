// Elementwise work, reductions and windows. A team takes a row of the result: it computes together each reduction that
// the whole row needs, and then shares out the row's elements. Without reductions, a row is one element.
#include "compiler/analysis/Access.h"
#include "compiler/analysis/Signature.h"
#include "compiler/backend/gpu/emit/Sums.h"
#include "compiler/backend/gpu/emit/Team.h"
#include "compiler/backend/gpu/generators/Generators.h"

namespace pliant::gpu {
namespace {

struct Rows {
  explicit Rows(mlir::func::FuncOp function)
      : root(loopIndex(shapeOf(resultOf(function)))), isRowAxis(root.size(), true) {
    auto accesses = collectAccesses({resultOf(function), root}, findAnchor(function));
    SmallVector<std::pair<Element, SmallVector<bool>>> candidates;
    for (graph::ReduceOp reduce : function.getOps<graph::ReduceOp>())
      for (const Access &access : accesses.lookup(reduce)) {
        std::optional<SmallVector<bool>> axes = hoistingAxes(access, root);
        if (axes && access.repeated)
          isRowAxis = *axes;
        // One that is wanted once may lie behind a reshape, and then depends on every axis.
        if (axes || (!access.conditional && !access.nested))
          candidates.emplace_back(Element{reduce, access.index}, axes.value_or(SmallVector<bool>(root.size(), true)));
      }
    for (auto &[element, axes] : candidates)
      if (llvm::all_of(llvm::zip(axes, isRowAxis), [](auto each) { return !std::get<0>(each) || std::get<1>(each); }))
        reductions.push_back(element);
    for (auto [size, isRow] : llvm::zip(shapeOf(resultOf(function)), isRowAxis))
      (isRow ? outer : inner).push_back(size);
  }

  /// Gives the root's indices along the row axes, or along the others, their values at one offset.
  void enter(Code &code, bool rowAxes, Dim offset) const {
    Index positions = indexAt(offset, rowAxes ? outer : inner);
    const Dim *next = positions.begin();
    for (auto [leaf, isRow] : llvm::zip(root, isRowAxis))
      if (isRow == rowAxes)
        code.define(leaf, code.index(*next++));
  }

  Index root;
  SmallVector<bool> isRowAxis;
  Shape outer, inner;
  SmallVector<Element> reductions; ///< Each after those that it needs.
};

Shape reducedSizes(graph::ReduceOp reduce) {
  return llvm::map_to_vector(reduce.getAxes(), [&](int64_t axis) { return shapeOf(reduce.getInput())[axis]; });
}

Text reduceTogether(Kernel &kernel, Team &team, graph::ReduceOp reduce, Index index) {
  Code &code = kernel.code;
  Type type = elementOf(reduce);
  graph::Combiner combiner = reduce.getCombiner();
  Shape sizes = reducedSizes(reduce);
  auto add = [&](Dim step, const Text &sum) {
    for (auto [axis, position] : llvm::zip(reduce.getAxes(), code.split(step, sizes)))
      index[axis] = position;
    code.assign(sum, combine(combiner, type, sum, kernel.element(reduce.getInput(), index)));
  };
  return team.combine(combiner, type, combineSteps(code, combiner, type, product(sizes), add, team.member, team.size));
}

Variants configureLoops(mlir::func::FuncOp function, const Target &) {
  Rows rows(function);
  LoweringConfig config{{}, {1}};
  for (const Element &each : rows.reductions) {
    auto reduce = each.tensor.getDefiningOp<graph::ReduceOp>();
    config.cacheTile[0] =
        std::max(config.cacheTile[0], teamSizeFor(product(reducedSizes(reduce)), product(rows.outer)));
    // Neighbouring threads should read neighbouring elements, which here belong to different rows.
    if (!reduce.getAxes().empty() &&
        !provablyLessEqual(product(shapeOf(reduce).drop_front(reduce.getAxes().back())), 15))
      config.vectorAxis = 1;
  }
  constexpr int64_t kNeighbours = 16;
  if (config.vectorAxis != 0)
    config.cacheTile[0] = std::min(config.cacheTile[0], kWorkgroupSize / kNeighbours);
  return {{infoFor(GeneratorId::GpuLoops, config)}};
}

Grid generateLoops(Kernel &kernel) {
  Code &code = kernel.code;
  Rows rows(kernel.function);
  Team team(kernel, product(rows.outer));
  Dim steps = extentsOf(kernel.function).back() + product(rows.inner);
  if (rows.reductions.empty()) {
    // With the offset left whole, an operand of the result's own layout needs no division.
    code.when(team.hasRow + " && " + code.index(team.member) + " == 0",
              [&] { kernel.finish(indexAt(team.row, rows.outer)); });
    return {team.groups, steps};
  }
  rows.enter(code, true, team.row);
  for (const Element &each : rows.reductions)
    code.remember(each, reduceTogether(kernel, team, each.tensor.getDefiningOp<graph::ReduceOp>(), each.index));
  auto finish = [&](Dim offset) {
    rows.enter(code, false, offset);
    kernel.finish(rows.root);
  };
  code.when(team.hasRow, [&] { code.loop(product(rows.inner), finish, team.member, team.size); });
  return {team.groups, steps};
}

} // namespace

const Generator kGpuLoops{
    .matches = [](mlir::func::FuncOp function) { return !findAnchor(function) || kGpuContraction.matches(function); },
    .configure = configureLoops,
    .offer = offerTeams,
    .emit = emitWith<generateLoops>};

} // namespace pliant::gpu
