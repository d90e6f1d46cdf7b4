#include "compiler/backend/cpu/generators/Streaming.h"

#include "compiler/backend/cpu/emit/Formula.h"
#include "compiler/backend/cpu/emit/Sums.h"

namespace pliant::cpu {
namespace {

/// The key to ask for while `key` is read. Memory is quickest when several pages are read at once, so the next group of
/// keys is taken in an order that goes round its pages.
Dim keyAhead(Kernel &kernel, Dim key, Dim keys) {
  constexpr int64_t kStreams = 8;
  int64_t run = std::max<int64_t>(kernel.config.lookahead / kStreams, 1), group = run * kStreams;
  Dim next = (floorDiv(key, group) + 1) * group + mod(key, kStreams) * run + floorDiv(mod(key, group), kStreams);
  return kernel.emit.nameIndex(min(next, keys - 1), keys);
}

/// Asks for the line behind an element. Of a cache and what is appended to it or pads it, that is the cache's.
void prefetchSource(Kernel &kernel, Element element) {
  if (kernel.config.lookahead == 0)
    return;
  element = skipViews(element);
  while (llvm::isa_and_present<graph::ConcatOp, graph::MapOp, graph::PadOp>(element.tensor.getDefiningOp()))
    element = skipViews({element.tensor.getDefiningOp()->getOperand(0), element.index});
  if (isa<mlir::BlockArgument>(element.tensor))
    kernel.emit.prefetch(
        kernel.emit.at(kernel.bufferOf(element.tensor), offsetOf(element.index, shapeOf(element.tensor))), 0);
}

} // namespace

void streamKeys(Kernel &kernel, const Product &product, ArrayRef<Dim> batch, const RowBuffers &queries, Dim begin,
                Dim end, const RowBuffers &scores, const Buffer &squares) {
  Emitter &emit = kernel.emit;
  Type element = squares.element;
  int64_t width = emit.width, rows = std::ssize(queries);
  Dim keys = product.columns;
  emit.loop(begin, end, ceilDiv(keys, width), [&](Dim vector) {
    emit.loop(width, [&](Dim lane) {
      Dim key = emit.nameIndex(min(vector * width + lane, keys - 1), keys), ahead = keyAhead(kernel, key, keys);
      Values zeros(rows, emit.splat(emit.zero(element)));
      Values sums = sumVectors(emit, product.depth, 1, zeros, [&](Dim step, Values totals) {
        Dim start = emit.currentVector() * width;
        prefetchSource(kernel, {product.right, product.rightIndex(batch, emit.nameIndex(start, product.depth), ahead)});
        Value own = emit.splat(kernel.element(product.right, product.rightIndex(batch, step, key)));
        for (auto [total, query] : llvm::zip(totals, queries))
          total = emit.select(emit.mask(), multiplyAdd(emit, emit.loadVector(query, start), own, total), total);
        return totals;
      });
      for (int64_t row = 0; row < rows; ++row)
        emit.storeVector(squares, (row * width + lane) * width, sums[row]);
    });
    // Each key's lanes add up to its score.
    for (int64_t row = 0; row < rows; ++row) {
      Values lines = emit.transposeSquare(llvm::map_to_vector(
          llvm::seq(width), [&](int64_t lane) { return emit.loadVector(squares, (row * width + lane) * width); }));
      for (size_t pair = 0; pair + 1 < lines.size(); pair += 2)
        lines.push_back(mlir::arith::AddFOp::create(emit.b, lines[pair], lines[pair + 1]));
      emit.storeVector(scores[row], vector * width, lines.back());
    }
  });
}

int64_t keysInPass(const Kernel &kernel) { return std::min(kernel.config.cacheTile[1], kLongestSum); }

void streamValues(Kernel &kernel, const Product &mix, ArrayRef<Dim> batch, const RowBuffers &weights, Dim begin,
                  Dim end, int64_t vectors, const RowBuffers &sums, llvm::function_ref<Value(Dim)> isVisible) {
  Emitter &emit = kernel.emit;
  Type element = sums[0].element;
  Dim all = ceilDiv(mix.columns, emit.width);
  emit.loop(ceilDiv(all, vectors), [&](Dim block) {
    // Vectors past the last one repeat it.
    Shape own = llvm::map_to_vector(llvm::seq(vectors),
                                    [&](int64_t j) { return emit.nameIndex(min(block * vectors + j, all - 1), all); });
    Values zeros(weights.size() * vectors, emit.splat(emit.zero(element)));
    auto addKey = [&](Dim key, Values next) {
      Dim ahead = keyAhead(kernel, key, mix.depth);
      for (auto [j, vector] : llvm::enumerate(own)) {
        prefetchSource(kernel, {mix.right, mix.rightIndex(batch, ahead, vector * emit.width)});
        Value value = emit.atVector(mix.columns, vector, true, [&](Dim column) {
          return Values{emit.splat(kernel.element(mix.right, mix.rightIndex(batch, key, column)))};
        })[0];
        for (auto [row, weight] : llvm::enumerate(weights))
          next[row * vectors + j] =
              multiplyAdd(emit, emit.splat(emit.load(weight, key)), value, next[row * vectors + j]);
      }
      return next;
    };
    auto addPass = [&](Dim first, Dim stop, ValueRange start) {
      return emit.loop(max(first, begin), stop, mix.depth, start, [&](Dim key, ValueRange before) {
        return emit.branch(
            isVisible ? isVisible(key) : Value(), [&] { return addKey(key, before); }, [&] { return Values(before); });
      });
    };
    int64_t pass = keysInPass(kernel);
    Values totals = sumInBlocks(emit, floorDiv(begin, pass) * pass, end, mix.depth, pass, zeros, addPass);
    for (auto [number, total] : llvm::enumerate(totals))
      emit.storeVector(sums[number / vectors], own[number % vectors] * emit.width, total);
  });
}

} // namespace pliant::cpu
