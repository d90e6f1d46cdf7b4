#include "compiler/engine/Typical.h"

#include "compiler/interpret/Symbols.h"
#include "compiler/support/Error.h"

#include <random>

namespace pliant {
namespace {

constexpr int kMoves = 400;
constexpr int64_t kFurthestMove = 1024;

int64_t middleOf(Range range) { return range.least + (range.most - range.least + 1) / 2; }

SmallVector<Dim> conditionsAround(mlir::Block &innermost) {
  SmallVector<Dim> conditions;
  for (mlir::Block *block = &innermost; block; block = block->getParentOp()->getBlock())
    for (graph::CheckOp check : block->getOps<graph::CheckOp>())
      if (Dim condition = check.getCondition().front(); isBounded(condition))
        conditions.push_back(condition);
  return conditions;
}

} // namespace

bool isBounded(Dim dim) {
  return llvm::all_of(dim.leaves(),
                      [](const Atom *leaf) { return leaf->range.least > INT32_MIN && leaf->range.most < INT32_MAX; });
}

TypicalSizes::TypicalSizes(mlir::Block &block, const ShapeOptions &options) : options(options) {
  SmallVector<Dim> conditions = conditionsAround(block);
  std::minstd_rand random; // NOLINT(bugprone-random-generator-seed): a compile gives the same bytes every time.
  for (int move = 0; move < kMoves; ++move) {
    SmallVector<std::pair<Dim, Dim>> choices;
    for (Dim condition : conditions)
      if (!passes(condition))
        for (const Atom *leaf : condition.leaves())
          if (!promised(Dim::of(leaf)))
            choices.emplace_back(condition, Dim::of(leaf));
    if (choices.empty())
      return;
    auto [condition, symbol] = choices[random() % choices.size()];
    // Where it cannot pass by itself, it makes way for the others.
    if (Range range = symbol.range(); !mend(condition, symbol))
      moved[symbol] = range.least + static_cast<int64_t>(random() % (range.most - range.least + 1));
  }
  moved.clear();
}

int64_t TypicalSizes::of(Dim dim) const {
  interpreter::Symbols symbols;
  for (const Atom *leaf : dim.leaves()) {
    Dim symbol = Dim::of(leaf);
    symbols.define(symbol,
                   moved.contains(symbol) ? moved.at(symbol) : promised(symbol).value_or(middleOf(leaf->range)));
  }
  return symbols.evaluate(dim);
}

std::optional<int64_t> TypicalSizes::promised(Dim symbol) const {
  auto found = options.dims.find(symbol.str());
  return found == options.dims.end() ? std::nullopt : found->second.typical;
}

bool TypicalSizes::passes(Dim condition) const try { return of(condition) >= 0; } catch (const CompileError &) {
  return false; // It overflows, as it would in a run.
}

bool TypicalSizes::mend(Dim condition, Dim symbol) {
  int64_t from = of(symbol);
  Range range = symbol.range();
  for (int64_t distance = 1; distance <= kFurthestMove; ++distance)
    for (int64_t value : {from - distance, from + distance})
      if (value >= range.least && value <= range.most) {
        moved[symbol] = value;
        if (passes(condition))
          return true;
      }
  return false;
}

} // namespace pliant
