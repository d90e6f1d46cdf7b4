#include "compiler/backend/cpu/generators/Streaming.h"

#include "compiler/backend/cpu/emit/Formula.h"
#include "compiler/backend/cpu/emit/Pages.h"
#include "compiler/backend/cpu/emit/Sums.h"
#include "runtime/format/KernelAbi.h"

namespace pliant::cpu {
namespace {

using format::kPagePositions;

/// The memory behind keys or values. Of a cache and what is appended to it or pads it, that is the cache's.
class Source {
public:
  /// `indexOf` gives the index in `tensor` of one of the `size` elements of one of the `keys`.
  Source(Kernel &kernel, Value tensor, Dim keys, Dim size, llvm::function_ref<Index(Dim key, Dim element)> indexOf)
      : leading(keys), kernel(kernel), size(size), anyKey(Dim::index("key", keys)),
        anyElement(Dim::index("element", size)) {
    stored = skipViews({tensor, indexOf(anyKey, anyElement)});
    while (llvm::isa_and_present<graph::ConcatOp, graph::MapOp, graph::PadOp>(stored.tensor.getDefiningOp())) {
      mlir::OpOperand &first = stored.tensor.getDefiningOp()->getOpOperand(0);
      Index index = operandIndex(first, stored.index);
      for (auto [position, extent] : llvm::zip(index, shapeOf(first.get())))
        leading = position == anyKey && !anyKey.constant() ? min(leading, extent) : leading;
      stored = skipViews({first.get(), index});
    }
    // A table may be read only for positions that exist.
    pages = stored.tensor.getDefiningOp<graph::PagesOp>();
    isKnown = !anyKey.constant() &&
              (pages ? stored.index[pages.getAxis()] == anyKey : isa<mlir::BlockArgument>(stored.tensor));
  }

  /// Looks up the page of one of the leading keys, so that loops after this need not.
  void locate(Dim key) {
    if (isKnown)
      placeOf(key, 0);
  }

  /// Asks for the key that is to be fetched while `key` is read. Memory is quickest when several of its pages are read
  /// at once, so the next group of keys is taken in an order that goes round them.
  void fetchAhead(Dim key) {
    if (!isKnown || kernel.config.lookahead == 0)
      return;
    Emitter &emit = kernel.emit;
    constexpr int64_t kStreams = 8, kMostUnrolled = 16;
    int64_t run = std::max<int64_t>(kernel.config.lookahead / kStreams, 1), group = run * kStreams;
    Dim next = (floorDiv(key, group) + 1) * group + mod(key, kStreams) * run + floorDiv(mod(key, group), kStreams);
    Dim ahead = emit.nameIndex(min(next, leading - 1), leading);
    int64_t inLine = format::kBufferAlignment / typeOf(stored.tensor).getElementBytes();
    auto fetch = [&](Dim line) {
      auto [buffer, offset] = placeOf(ahead, line * inLine);
      emit.prefetch(emit.at(buffer, offset), 0);
    };
    Dim lines = ceilDiv(size, inLine);
    if (lines.constant().value_or(kMostUnrolled + 1) > kMostUnrolled)
      return emit.loop(lines, fetch);
    for (int64_t line : llvm::seq(*lines.constant()))
      fetch(line);
  }

  /// So many of the first keys lie there. Code that is only for those needs no test of where a key lies.
  Dim leading;

private:
  std::pair<Buffer, Dim> placeOf(Dim key, Dim element) {
    Index index = llvm::map_to_vector(stored.index, [&](Dim position) {
      return position.substitute([&](Dim leaf) { return leaf == anyKey ? key : leaf == anyElement ? element : leaf; });
    });
    return pages ? placeInPages(kernel, pages, index)
                 : std::pair(kernel.bufferOf(stored.tensor), offsetOf(index, shapeOf(stored.tensor)));
  }

  Kernel &kernel;
  Dim size, anyKey, anyElement;
  Element stored; ///< For `anyElement` of `anyKey`.
  graph::PagesOp pages;
  bool isKnown;
};

/// Multiplies `queries` by `count` vectors of keys, from vector `first` on. `read` gives a vector of one of those keys.
/// They are transposed a square at a time, so that each lane sums the products of one key.
void multiplySquares(Emitter &emit, const RowBuffers &queries, Dim depth, Dim first, int64_t count,
                     const RowBuffers &scores, llvm::function_ref<Value(int64_t key, Dim square)> read,
                     llvm::function_ref<void(Dim square)> beforeSquare) {
  int64_t width = emit.width;
  Dim squares = ceilDiv(depth, width);
  auto addSquare = [&](Dim square, Values totals) {
    beforeSquare(square);
    for (int64_t j = 0; j < count; ++j) {
      Values keys = llvm::map_to_vector(llvm::seq(width), [&](int64_t lane) { return read(j * width + lane, square); });
      for (auto [step, line] : llvm::enumerate(emit.transposeSquare(keys))) {
        Dim position = square * width + static_cast<int64_t>(step);
        Value exists = emit.isNonNegative(depth - 1 - position);
        for (auto [row, query] : llvm::enumerate(queries)) {
          Value &total = totals[row * count + j];
          total = emit.select(exists, multiplyAdd(emit, emit.splat(emit.load(query, position)), line, total), total);
        }
      }
    }
    return totals;
  };
  Values zeros(queries.size() * count, emit.splat(emit.zero(queries[0].element)));
  Values totals =
      sumInBlocks(emit, 0, squares, squares, kLongestSum / width, zeros,
                  [&](Dim from, Dim to, ValueRange start) { return emit.loop(from, to, squares, start, addSquare); });
  for (auto [number, total] : llvm::enumerate(totals))
    emit.storeVector(scores[number / count], (first + static_cast<int64_t>(number) % count) * width, total);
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
  Source source(kernel, product.right, keys, depth, indexOf);

  // Several vectors at once hide the latency of the sums. They lie in one page, and their sums fit beside a square.
  int64_t room = (kernel.target.vectorRegisters - width - 2) / std::ssize(queries);
  auto together =
      static_cast<int64_t>(llvm::bit_floor<uint64_t>(std::max<int64_t>(std::min(room, kPagePositions / width), 1)));
  int64_t inGroup = together * width,
          inSquare = llvm::divideCeilSigned(inGroup, std::max<int64_t>(squares.constant().value_or(8), 1));
  Dim groups = floorDiv(source.leading, inGroup);
  emit.loop(floorDiv(begin, together), min(ceilDiv(end, together), groups), groups, [&](Dim group) {
    for (int64_t key = 0; key < inGroup; ++key)
      source.locate(group * inGroup + key);
    multiplySquares(
        emit, queries, depth, group * together, together, scores,
        [&](int64_t key, Dim square) { return readKey(group * inGroup + key, square); },
        [&](Dim square) {
          for (int64_t key = 0; key < inSquare; ++key)
            source.fetchAhead(group * inGroup + square * inSquare + key);
        });
  });

  // The last few may lie anywhere, so they are copied together first.
  emit.loop(max(begin, groups * together), end, ceilDiv(keys, width), [&](Dim vector) {
    emit.loop(width, [&](Dim lane) {
      Dim key = emit.nameIndex(min(vector * width + lane, keys - 1), keys);
      emit.loop(squares,
                [&](Dim square) { emit.storeVector(staged, (lane * squares + square) * width, readKey(key, square)); });
    });
    auto read = [&](int64_t key, Dim square) { return emit.loadVector(staged, (key * squares + square) * width); };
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
  Source source(kernel, mix.right, mix.depth, mix.columns,
                [&](Dim key, Dim column) { return mix.rightIndex(batch, key, column); });

  // Adds keys `origin + i`, for each i of [begin, end), which lies within [0, extent).
  auto addKeys = [&](Dim origin, Dim begin, Dim end, Dim extent, llvm::function_ref<void(Dim)> beforeBlock) {
    emit.loop(blocks, [&](Dim block) {
      beforeBlock(block);
      // Vectors past the last one repeat it.
      Shape own = llvm::map_to_vector(
          llvm::seq(vectors), [&](int64_t j) { return emit.nameIndex(min(block * vectors + j, all - 1), all); });
      Values totals;
      for (const Buffer &part : parts)
        for (Dim vector : own)
          totals.push_back(emit.loadVector(part, vector * width));
      totals = emit.loop(begin, end, extent, totals, [&](Dim i, Values next) {
        for (auto [j, vector] : llvm::enumerate(own)) {
          Value value = readValue(kernel, mix, batch, origin + i, vector);
          for (auto [row, weight] : llvm::enumerate(weights))
            next[row * vectors + j] =
                multiplyAdd(emit, emit.splat(emit.load(weight, origin + i)), value, next[row * vectors + j]);
        }
        return next;
      });
      for (auto [number, total] : llvm::enumerate(totals))
        emit.storeVector(parts[number / vectors], own[number % vectors] * width, total);
    });
  };
  Dim wholePages = floorDiv(source.leading, kPagePositions);
  auto addWholePage = [&](Dim page) {
    Dim origin = emit.nameIndex(page, wholePages) * kPagePositions;
    int64_t inBlock = llvm::divideCeilSigned(kPagePositions, std::max<int64_t>(blocks.constant().value_or(1), 1));
    source.locate(origin);
    addKeys(origin, 0, kPagePositions, kPagePositions, [&](Dim block) {
      emit.loop(inBlock, [&](Dim key) { source.fetchAhead(origin + block * inBlock + key); });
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
      auto addAny = [&] { addKeys(0, max(from, first), min(to, end), mix.depth, [](Dim) {}); };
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
