#include "compiler/backend/cpu/generators/Streaming.h"

#include "compiler/backend/cpu/emit/Formula.h"
#include "compiler/backend/cpu/emit/Pages.h"
#include "compiler/backend/cpu/emit/Sums.h"
#include "compiler/backend/cpu/generators/KeySource.h"
#include "runtime/format/KernelAbi.h"

namespace pliant::cpu {
namespace {

using format::kPagePositions;

/// Multiplies `queries` by `count` vectors of keys, from vector `first` on. `read` gives a vector of one of those keys.
/// They are transposed a square at a time, so that each lane sums the products of one key. The vectors take turns.
void multiplySquares(Emitter &emit, const RowBuffers &queries, Dim depth, Dim first, int64_t count,
                     const RowBuffers &scores, llvm::function_ref<Value(Dim key, Dim square)> read,
                     llvm::function_ref<void(Dim turn)> beforeTurn) {
  int64_t width = emit.width, rows = std::ssize(queries);
  Dim squares = ceilDiv(depth, width);
  auto addSquare = [&](Dim turn, Values totals) {
    beforeTurn(turn);
    Dim square = emit.nameIndex(floorDiv(turn, count), squares), vector = emit.nameIndex(mod(turn, count), count);
    Values keys =
        llvm::map_to_vector(llvm::seq(width), [&](int64_t lane) { return read(vector * width + lane, square); });
    for (auto [step, line] : llvm::enumerate(emit.transposeSquare(keys))) {
      Dim position = square * width + static_cast<int64_t>(step);
      Value exists = emit.isNonNegative(depth - 1 - position);
      for (auto [total, query] : llvm::zip(totals, queries))
        total = emit.select(exists, multiplyAdd(emit, emit.splat(emit.load(query, position)), line, total), total);
    }
    std::rotate(totals.begin(), totals.begin() + rows, totals.end());
    return totals;
  };
  Values zeros(count * rows, emit.splat(emit.zero(queries[0].element)));
  Values totals =
      sumInBlocks(emit, 0, squares, squares, kLongestSum / width, zeros, [&](Dim from, Dim to, ValueRange start) {
        return emit.loop(from * count, to * count, squares * count, start, addSquare);
      });
  for (int64_t number : llvm::seq(count * rows))
    emit.storeVector(scores[number % rows], (first + number / rows) * width, totals[number]);
}

Value readValue(Kernel &kernel, const Product &mix, ArrayRef<Dim> batch, Dim key, Dim vector) {
  return kernel.emit.atVector(mix.columns, vector, true, [&](Dim column) {
    return Values{kernel.emit.splat(kernel.element(mix.right, mix.rightIndex(batch, key, column)))};
  })[0];
}

/// Makes `sums` the sum of the passes up to `pass`, given that of this one alone.
void addPass(Emitter &emit, Dim pass, const Buffer &sums, Dim offset, Value part) {
  auto withEarlier = [&] { return addEach(emit, part, emit.loadVector(sums, offset)); };
  emit.storeVector(sums, offset, emit.branch(emit.isNonNegative(-pass), [&] { return Values{part}; }, withEarlier)[0]);
}

} // namespace

void streamKeys(Kernel &kernel, const Product &product, ArrayRef<Dim> batch, const RowBuffers &queries, Dim begin,
                Dim end, const RowBuffers &scores, const Buffer &staged) {
  Emitter &emit = kernel.emit;
  int64_t width = emit.width;
  Dim keys = product.columns, depth = product.depth, squares = ceilDiv(depth, width);
  auto indexOf = [&](Dim key, Dim step) { return product.rightIndex(batch, step, key); };
  auto readKey = [&](Dim key, Dim square) {
    return emit.atVector(depth, square, true, [&](Dim step) {
      return Values{emit.splat(kernel.element(product.right, indexOf(key, step)))};
    })[0];
  };
  KeySource source(kernel, product.right, keys, depth, indexOf);
  source.start(begin * width);

  // Several vectors at once hide the latency of the sums. They lie in one page, and their sums fit beside a square.
  int64_t room = (kernel.target.vectorRegisters - width - 2) / std::ssize(queries);
  auto together =
      static_cast<int64_t>(llvm::bit_floor<uint64_t>(std::max<int64_t>(std::min(room, kPagePositions / width), 1)));
  int64_t inGroup = together * width;
  Dim groups = floorDiv(source.leading, inGroup);
  emit.loop(floorDiv(begin, together), min(ceilDiv(end, together), groups), groups, [&](Dim group) {
    source.locate(group * inGroup);
    int64_t inPage = std::max<int64_t>(kPagePositions / inGroup, 1);
    KeySource::Fetch fetch = source.ahead(floorDiv(group * inGroup, kPagePositions), inPage * squares * together);
    multiplySquares(
        emit, queries, depth, group * together, together, scores,
        [&](Dim key, Dim square) { return readKey(group * inGroup + key, square); },
        [&](Dim turn) { fetch(mod(group, inPage) * squares * together + turn); });
  });

  // The last few may lie anywhere, so they are copied together first.
  emit.loop(max(begin, groups * together), end, ceilDiv(keys, width), [&](Dim vector) {
    emit.loop(width, [&](Dim lane) {
      Dim key = emit.nameIndex(min(vector * width + lane, keys - 1), keys);
      emit.loop(squares,
                [&](Dim square) { emit.storeVector(staged, (lane * squares + square) * width, readKey(key, square)); });
    });
    auto read = [&](Dim key, Dim square) { return emit.loadVector(staged, (key * squares + square) * width); };
    multiplySquares(emit, queries, depth, vector, 1, scores, read, [](Dim) {});
  });
}

ValuePasses::ValuePasses(Kernel &kernel, Dim keys, Dim begin, Dim end, int64_t keysInStep)
    : emit(kernel.emit), length(llvm::divideCeilSigned(std::min(kernel.config.cacheTile[1], kLongestSum), keysInStep)),
      keys(keys), begin(floorDiv(begin, keysInStep)), end(ceilDiv(end, keysInStep)) {
  auto caches = kernel.function.getOps<graph::PagesOp>();
  Dim dropped = caches.empty() ? 0 : droppedBy(kernel, *caches.begin());
  origin = floorDiv(this->begin + dropped, length) * length - dropped;
}

void ValuePasses::forEach(llvm::function_ref<void(Dim, Dim, Dim)> body) const {
  emit.loop(0, max(ceilDiv(end - origin, length), 1), keys + 2, [&](Dim number) {
    Dim first = emit.nameIndex(max(origin + number * length, begin), keys + 1);
    body(number, first, emit.nameIndex(min(origin + (number + 1) * length, end) - first, min(keys, length) + 1));
  });
}

/// A page's values are in L1 while the columns go by, `vectors` at a time.
void streamValues(Kernel &kernel, const Product &mix, ArrayRef<Dim> batch, const RowBuffers &weights,
                  const ValuePasses &passes, int64_t vectors, const RowBuffers &sums, const RowBuffers &parts) {
  Emitter &emit = kernel.emit;
  int64_t width = emit.width;
  Dim all = ceilDiv(mix.columns, width), blocks = ceilDiv(all, vectors);
  KeySource source(kernel, mix.right, mix.depth, mix.columns,
                   [&](Dim key, Dim column) { return mix.rightIndex(batch, key, column); });
  source.start(passes.begin);

  // Gives `body` each block's vectors and their sums so far, and keeps the sums that it returns.
  auto forEachBlock = [&](llvm::function_ref<Values(Dim block, ArrayRef<Dim> own, ValueRange totals)> body) {
    emit.loop(blocks, [&](Dim block) {
      // Vectors past the last one repeat it.
      Shape own = llvm::map_to_vector(
          llvm::seq(vectors), [&](int64_t j) { return emit.nameIndex(min(block * vectors + j, all - 1), all); });
      Values totals;
      for (const Buffer &part : parts)
        for (Dim vector : own)
          totals.push_back(emit.loadVector(part, vector * width));
      totals = body(block, own, totals);
      for (auto [number, total] : llvm::enumerate(totals))
        emit.storeVector(parts[number / vectors], own[number % vectors] * width, total);
    });
  };
  auto addKey = [&](Dim key, ArrayRef<Dim> own, Values totals) {
    for (auto [j, vector] : llvm::enumerate(own)) {
      Value value = readValue(kernel, mix, batch, key, vector);
      for (auto [row, weight] : llvm::enumerate(weights))
        totals[row * vectors + j] =
            multiplyAdd(emit, emit.splat(emit.load(weight, key)), value, totals[row * vectors + j]);
    }
    return totals;
  };
  auto addKeys = [&](Dim begin, Dim end) {
    forEachBlock([&](Dim, ArrayRef<Dim> own, ValueRange totals) {
      return emit.loop(begin, end, mix.depth, totals,
                       [&](Dim key, ValueRange before) { return addKey(key, own, before); });
    });
  };
  Dim wholePages = floorDiv(source.leading, kPagePositions);
  auto addWholePage = [&](Dim page) {
    constexpr int64_t kPairs = kPagePositions / 2;
    Dim origin = emit.nameIndex(page, wholePages) * kPagePositions;
    source.locate(origin);
    KeySource::Fetch fetch = source.ahead(page, blocks * kPairs);
    forEachBlock([&](Dim block, ArrayRef<Dim> own, ValueRange totals) {
      return emit.loop(0, kPairs, kPairs, totals, [&](Dim pair, ValueRange before) {
        fetch(block * kPairs + pair);
        return addKey(origin + 2 * pair + 1, own, addKey(origin + 2 * pair, own, before));
      });
    });
  };

  passes.forEach([&](Dim pass, Dim first, Dim count) {
    emit.loop(all, [&](Dim vector) {
      for (const Buffer &part : parts)
        emit.storeVector(part, vector * width, emit.zero(part.element));
    });
    Dim end = first + count;
    emit.loop(floorDiv(first, kPagePositions), ceilDiv(end, kPagePositions), mix.depth, [&](Dim page) {
      Dim from = page * kPagePositions, to = from + kPagePositions;
      auto addAny = [&] { addKeys(max(from, first), min(to, end)); };
      if (wholePages == 0)
        return addAny();
      emit.when(
          emit.isNonNegative(min(from - first, min(end, source.leading) - to)), [&] { addWholePage(page); }, addAny);
    });
    emit.loop(all, [&](Dim vector) {
      for (auto [sum, part] : llvm::zip_equal(sums, parts))
        addPass(emit, pass, sum, vector * width, emit.loadVector(part, vector * width));
    });
  });
}

void sumVisibleValues(Kernel &kernel, const Product &mix, ArrayRef<Dim> batch, const Buffer &weights,
                      const ValuePasses &passes, const Buffer &sums, llvm::function_ref<Value(Dim)> isVisible) {
  Emitter &emit = kernel.emit;
  emit.loop(ceilDiv(mix.columns, emit.width), [&](Dim vector) {
    passes.forEach([&](Dim pass, Dim first, Dim count) {
      auto addKey = [&](Dim key, ValueRange before) {
        auto added = [&] {
          Value value = readValue(kernel, mix, batch, key, vector);
          return Values{multiplyAdd(emit, emit.splat(emit.load(weights, key)), value, before[0])};
        };
        return emit.branch(isVisible(key), added, [&] { return Values(before); });
      };
      Value part = emit.loop(first, first + count, mix.depth, emit.splat(emit.zero(sums.element)), addKey)[0];
      addPass(emit, pass, sums, vector * emit.width, part);
    });
  });
}

} // namespace pliant::cpu
