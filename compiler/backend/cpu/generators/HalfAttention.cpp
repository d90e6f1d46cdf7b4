#include "compiler/backend/cpu/generators/HalfAttention.h"

#include "compiler/backend/cpu/emit/Sums.h"
#include "compiler/backend/cpu/feed/Method.h"
#include "compiler/support/Error.h"

namespace pliant::cpu {

using formula::Lanes;

static Lanes rounded(Kernel &kernel, Value floats) {
  return conversionOfRows(Format::Own, Format::BF16, kernel.target, kernel.emit.width)
      ->apply({&kernel.emit.b, kernel.emit.splat(floats)}, 0);
}

const Dot *attentionDot(const Kernel &kernel, graph::AttentionOp op, const Scores &scores) {
  bool mayRound = op->hasAttr(kInHalvesAttr) && elementOf(op).isF32() && kernel.config.packing != Packing::None &&
                  (!scores.product || mod(scores.product->depth, 2) == 0);
  auto legal = llvm::filter_to_vector(allDots(), [&](const Dot *dot) {
    return dot->add && dot->availability.includes(kernel.target, kernel.emit.width) &&
           (dot == &kMultiplyAdd || (mayRound && dot->left == Format::BF16));
  });
  // Cores with AMX take longer for vdpbf16ps than for the two multiply-adds that it replaces.
  if (kernel.config.dot.empty())
    return kernel.target.hasTileDot() ? &kMultiplyAdd : legal.front();
  auto names = llvm::map_to_vector(legal, std::mem_fn(&Dot::name));
  if (const auto *found = llvm::find(names, kernel.config.dot); found != names.end())
    return legal[found - names.begin()];
  throw CompileError("illegal compilation_info: on " + kernel.target.name +
                     " this attention needs dot = " + llvm::join(names, " or ") + ", not " + kernel.config.dot);
}

void storeHalves(Kernel &kernel, const Buffer &row, Dim offset, Value floats) {
  Lanes halves = rounded(kernel, floats);
  kernel.emit.storeVector({row.pointer, halves.element()}, offset, halves.value);
}

void pairSteps(Kernel &kernel, const Buffer &panels, Dim vectors, Dim steps, Dim capacity) {
  Emitter &emit = kernel.emit;
  emit.loop(vectors, [&](Dim vector) {
    Buffer own = emit.at(panels, panelOffset(vector, emit.width, capacity));
    auto halvesAt = [&](Dim step) {
      return rounded(kernel, emit.loadVector(own, step * kPanel)).convert<mlir::arith::ExtUIOp>(emit.b.getI32Type());
    };
    emit.loop(floorDiv(steps, 2), [&](Dim pair) {
      emit.storeVector(asWords(own), pair * kPanel, (halvesAt(2 * pair) | (halvesAt(2 * pair + 1) << 16)).value);
    });
    if (mod(steps, 2) != 0)
      emit.when(emit.isNonNegative(mod(steps, 2) - 1),
                [&] { emit.storeVector(asWords(own), floorDiv(steps, 2) * kPanel, halvesAt(steps - 1).value); });
  });
}

void mixVisibleHalves(Kernel &kernel, const HalfMix &mix, Dim begin, Dim end,
                      llvm::function_ref<Value(Dim)> isVisible) {
  Emitter &emit = kernel.emit;
  Dim pairs = ceilDiv(mix.keys, 2);
  auto maskOf = [&](Dim key) {
    Value isInside = emit.isNonNegative(min(key - begin, end - 1 - key));
    Lanes none{&emit.b, emit.zero(emit.b.getI32Type())};
    Value counts = emit.both(isInside, isVisible(emit.nameIndex(min(key, mix.keys - 1), mix.keys)));
    return Lanes{&emit.b, emit.splat(emit.select(counts, none.constant(UINT16_MAX).value, none.value))};
  };
  emit.loop(mix.vectors, [&](Dim vector) {
    Buffer own = emit.at(asWords(mix.panels), panelOffset(vector, emit.width, roundUp(mix.keys, kPanel)));
    auto addPass = [&](Dim first, Dim stop, ValueRange start) {
      return emit.loop(max(first, floorDiv(begin, 2)), stop, pairs, start, [&](Dim pair, ValueRange before) {
        Lanes weights{&emit.b, emit.splat(emit.load(asWords(mix.weights), pair))};
        Lanes values{&emit.b, emit.loadVector(own, pair * kPanel)};
        Lanes mask = maskOf(2 * pair) | (maskOf(2 * pair + 1) << 16);
        return Values{mix.dot->add(weights, values & mask, {&emit.b, before[0]}).value};
      });
    };
    int64_t pass = mix.passSteps;
    Values totals = sumInBlocks(emit, floorDiv(begin, 2 * pass) * pass, ceilDiv(end, 2), pairs, pass,
                                emit.splat(emit.zero(mix.sums.element)), addPass);
    emit.storeVector(mix.sums, vector * emit.width, totals[0]);
  });
}

} // namespace pliant::cpu
