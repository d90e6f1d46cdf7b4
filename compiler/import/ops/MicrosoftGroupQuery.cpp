// ONNX Runtime's attention for decoders: heads that share keys and values, in a cache that each item of the batch fills
// to a length of its own. Whatever differs from item to item is an int64 tensor of shape [batch, 1, 1, 1].
#include "compiler/import/InputSizes.h"
#include "compiler/import/ops/Codes.h"
#include "compiler/import/ops/Heads.h"

#include "llvm/Support/FormatVariadic.h"

namespace pliant::importer {
namespace {

Tensor perItem(Tensor list, Dim batch) { return list.expectIntegers().reshape(batch).toInt64().along(0, 4); }

/// The new positions of one call, and where they lie in each item's sequence.
struct Step {
  /// `total` is the longest item's length, and `lengths` has each item's own, both with the new positions.
  Step(Node &node, Dim total, Tensor lengths) : Step(node, total, lengths, projectionsOf(node)) {}

  /// For a chunk of which only the first `count` positions are real, and the rest padding.
  void keepOnly(Tensor count) {
    added = count.expectWithin(0, queries.size(2), "an item's number of queries");
    isFirstPrompt = equal(scalarOf(count.emitter(), 0), 1);
    first = length - count;
    positions = maximum(minimum(queries.positions(2) + first, length - 1), 0);
  }

  /// Turns the queries and keys if the node asks for that. Its inputs from `firstTable` are the cosines and sines.
  void rotate(Node &node, size_t firstTable, std::optional<Tensor> givenIds) {
    bool interleaved = node.flag("rotary_interleaved");
    if (!node.flag("do_rotary")) {
      node.optionalInput(firstTable);
      node.optionalInput(firstTable + 1);
      return;
    }
    Tensor ids = positions.squeeze({1, 3});
    // In a first prompt, every item counts up from the very first id.
    if (givenIds) {
      Tensor all = givenIds->expectIntegers().expectRank(2).cast(ids.element());
      ids = where(isFirstPrompt, ids + all.flatten().withLength(0, 1), all.expand(ids.shape()));
    }
    queries = rotateAt(node, queries, ids, firstTable, interleaved);
    keys = rotateAt(node, keys, ids, firstTable, interleaved);
  }

  /// The last position that each query attends if attention is causal. Padding sees no further than its item's end.
  Tensor newest() const { return minimum(positions, length - 1); }

  Tensor queries, keys, values; ///< In heads, with one position for each query.
  Tensor length, isFirstPrompt;
  Tensor first, positions; ///< Of the queries.
  /// How many keys and values join the cache. A layer that reads another layer's cache adds none.
  Tensor added;
  bool addsEveryKey;

private:
  static std::array<Tensor, 3> projectionsOf(Node &node) {
    Dim heads = node.count("num_heads"), shared = node.count("kv_num_heads");
    Dim size = floorDiv(node.input(0).size(-1), heads + 2 * shared);
    auto [queries, keys, values] = node.optionalInput(1)
                                       ? std::array{node.input(0), node.input(1), node.input(2)}
                                       : splitProjections(node.input(0), {heads * size, shared * size, shared * size});
    keys = splitHeads(keys, shared);
    values = splitHeads(values, shared);
    return {splitHeads(queries, heads), keys, values.conformAxis(2, keys.size(2), "the value")};
  }

  /// In a first prompt, padding follows an item's end. Later, the new positions end with it.
  Step(Node &node, Dim total, Tensor lengths, const std::array<Tensor, 3> &all)
      : queries(all[0]), keys(all[1]), values(all[2]), length(perItem(lengths, queries.size(0))),
        isFirstPrompt(equal(scalarOf(node.emitter(), total), queries.size(2))),
        first(where(isFirstPrompt, 0, length - queries.size(2))), positions(queries.positions(2) + first),
        added(scalarOf(node.emitter(), keys.size(2))), addsEveryKey(keys.size(2) == queries.size(2)) {
    if (addsEveryKey)
      return;
    node.emitter().require(-min(keys.size(2), abs(keys.size(2) - queries.size(2))), "has ", queries.size(2),
                           " queries and ", keys.size(2), " keys, but needs as many keys or none");
    keys = keys.withLength(2, queries.size(2));
    values = values.withLength(2, queries.size(2));
  }
};

/// A cache of `rows` that holds each item's first `kept` past rows, then its first `added` new ones, and then zeros, or
/// else the rest of the past.
Tensor writeAfter(std::optional<Tensor> past, Tensor kept, Tensor x, Tensor added, Dim rows, bool keepsRest = false) {
  Tensor own = arange(x.emitter(), rows, kept.element()).along(2, 4) - kept;
  Tensor fresh = x.gather(clamp(own, 0, x.size(2) - 1), {0, 1, -1, 3}, x.shapeWith(2, rows));
  if (!past)
    return where(less(own, added), fresh, 0);
  Tensor old = past->expectRank(4).conform(x.shapeWith(2, past->size(2)), "the past").withLength(2, rows);
  return where(less(own, 0), old, where(less(own, added), fresh, keepsRest ? Operand(old) : 0));
}

/// How a cache holds keys or values: as they are, as int8, or as pairs of four bits that count from -8.
class CacheFormat {
public:
  CacheFormat(Node &node, StringRef attribute, size_t scalePosition, Tensor x) : size(x.size(3)) {
    StringRef kind = node.choice(attribute, {"NONE", "PER_TENSOR", "PER_CHANNEL"});
    if (kind == "NONE")
      return;
    bits = node.integer("kv_cache_bit_width");
    if (bits != 4 && bits != 8)
      refuse("its 'kv_cache_bit_width' is ", bits, ", but must be 4 or 8");
    Tensor given = node.floatInput(scalePosition).cast(x.element());
    scale = kind == "PER_TENSOR" ? given.scalar() : given.reshape({1, x.size(1), 1, size});
  }

  Tensor store(Tensor x) const {
    if (!scale)
      return x;
    Tensor codes = quantize(x * (1 / *scale), std::nullopt, bits == 8 ? DataType::Int8 : DataType::Int4);
    return bits == 8 ? codes : packNibbles((codes + 8).cast(carrierOf(x.emitter(), DataType::UInt8)));
  }

  Tensor read(Tensor cache) const {
    if (!scale)
      return cache;
    return (bits == 8 ? cache.cast(scale->element()) : unpackBits(cache, 4, size).cast(scale->element()) - 8) * *scale;
  }

private:
  Dim size;
  int64_t bits = 0;
  std::optional<Tensor> scale;
};

/// How many of the first `count` positions a sliding cache has dropped. When it is full it drops all but a window's.
Tensor evictedOf(Tensor count, Dim capacity, Dim window) {
  Dim atOnce = max(capacity - window + 1, 1);
  return (maximum(count - capacity, 0) + (atOnce - 1)) / atOnce * atOnce;
}

/// A *sink* is a score that takes its share of a softmax and has no value. It becomes a key of zeros ahead of the rest,
/// so that the whole is still a plain attention.
std::optional<Tensor> sinksOf(Node &node, Tensor queries) {
  bool isSmooth = node.integer("smooth_softmax", -1) == 1;
  if (std::optional<Tensor> given = node.optionalInput(11))
    return given->conform(queries.size(1), "head_sink").along(1, 4);
  return isSmooth ? std::optional(queries.scalarLike(0)) : std::nullopt;
}

Tensor afterZeros(Tensor x, int64_t axis, Dim count) { return x.padAxis(axis, count, x.size(axis) + count); }

/// Whether a state feeds the node its own outputs. Its caches then have no room to spare, and all items one length.
bool growsInState(Node &node) {
  auto grows = [&](size_t number) {
    std::optional<Tensor> past = node.optionalInput(3 + number);
    return past && 1 + number < node.outputCount() &&
           node.emitter().inputSizes->isGrowing(node.outputName(1 + number), past->expectRank(4).size(2));
  };
  std::optional<Tensor> keys = node.optionalInput(1);
  return grows(0) && grows(1) && !node.optionalInput(16) && (!keys || keys->size(1) == node.input(0).size(1));
}

/// The length of every item, for caches that grow in a state. One with a `window` may have dropped the rest.
Dim commonLength(Node &node, Dim total, int64_t window) {
  Emitter &emitter = node.emitter();
  Dim past = node.input(3).size(2), fresh = node.input(0).size(1);
  // The host must wait for this check, and all layers have the same list, so a fact records that it has been made.
  Tensor lasts = node.input(5);
  Dim fact =
      Dim::symbol(llvm::formatv("{0} ends at {1}", lasts.value().getAsOpaquePointer(), total.str()).str(), Range());
  if (!emitter.knows(fact))
    lasts.reshape(node.input(0).size(0)).expectWithin(total - 1, total - 1, "in a state, an item's last position");
  emitter.assume(fact);
  Dim needed = window > 0 ? min(total - fresh, window) : total - fresh;
  emitter.requireEqual(past, needed, "its total length is ", total, " with ", fresh,
                       " new positions, so its past must have ", needed, ", and not ", past);
  return window > 0 ? total : past + fresh;
}

Outputs groupQueryAttention(Node &node) {
  Emitter &emitter = node.emitter();
  // These belong to inputs that are refused, or that may be absent.
  node.ignore({"qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon", "kv_cache_bit_width"});
  bool isCausal = node.flag("causal", true), slides = node.flag("sliding_window_cache");
  int64_t window = node.integer("local_window_size", -1) == -1 ? 0 : node.count("local_window_size");
  if (window == 0 ? slides : !isCausal)
    refuse(slides ? "its 'sliding_window_cache' needs a 'local_window_size'" : "has a window, but is not causal");
  bool grows = growsInState(node);
  Dim total = grows ? commonLength(node, node.integerInput(6), slides ? window : 0) : node.integerInput(6);
  Step step(node, total,
            grows ? scalarOf(emitter, total).expand(node.input(0).size(0))
                  : node.input(5).expectIntegers().toInt64() + 1);
  Dim fresh = step.queries.size(2);
  Tensor kept = step.addsEveryKey ? step.first : where(equal(step.added, 0), step.length, step.first);
  if (std::optional<Tensor> counts = node.optionalInput(16)) {
    step.keepOnly(perItem(*counts, step.queries.size(0)));
    kept = step.first;
  }

  // Row 0 of what is attended holds position `origin`. A sliding cache is first extended by the new positions.
  Dim room = node.optionalInput(3) ? node.input(3).expectRank(4).size(2) : 0;
  Dim rows = slides || grows ? room + fresh : max(total, room);
  if (slides && !grows)
    emitter.require(room - window, "its cache has ", room, " positions, but its window ", window);
  if (!grows)
    (step.length - 1).expectWithin(0, (slides ? total : rows) - 1, "an item's last position");
  Tensor origin = slides && !grows ? evictedOf(kept, room, window) : scalarOf(emitter, grows ? total - rows : 0);
  if (!grows)
    kept = (slides ? kept - origin : kept).expectWithin(0, room, "an item's past length");
  step.rotate(node, 7, node.optionalInput(9));

  Tensors present, attended;
  for (auto [number, x] : llvm::enumerate(Tensors{step.keys, step.values})) {
    CacheFormat format(node, number == 0 ? "k_quant_type" : "v_quant_type", 12 + number, x);
    std::optional<Tensor> past = node.optionalInput(3 + number);
    Tensor cache =
        grows ? afterCache(past, format.store(x)) : writeAfter(past, kept, format.store(x), step.added, rows);
    attended.push_back(format.read(cache));
    if (slides && grows) {
      cache = cache.slice(2, rows - min(rows, window), min(rows, window));
    } else if (slides) {
      Tensor row = arange(emitter, room, origin.element()).along(2, 4) + evictedOf(step.length, room, window) - origin;
      cache = cache.gather(minimum(row, rows - 1), {0, 1, -1, 3}, cache.shapeWith(2, room));
    }
    present.push_back(cache);
  }

  std::optional<Tensor> sinks = sinksOf(node, step.queries);
  Dim ahead = sinks.has_value();
  Tensor scores = softcapped(scoresOf(step.queries, afterZeros(attended[0], 2, ahead), node.real("scale", 0)),
                             node.real("softcap", 0));
  if (std::optional<Tensor> given = node.optionalInput(10)) {
    Tensor bias = given->expectRank(4).withLength(3, slides ? total + rows : rows);
    if (slides) {
      bias = bias.expand(scores.shapeWith(3, bias.size(3)));
      bias = bias.gather(arange(emitter, rows, origin.element()) + origin, {0, 1, 2, -1}, bias.shapeWith(3, rows));
    }
    scores = scores + afterZeros(bias, 3, ahead).expand(scores.shape());
  }
  Tensor newest = (isCausal ? step.newest() : step.length - 1) - origin + ahead;
  Visible visible{.last = newest};
  if (window > 0)
    visible.from(newest - Dim(window - 1));
  Tensor masked = visible.hideRest(scores);
  Tensor weights = softmax(sinks ? where(equal(scores.positions(3), 0), *sinks, masked) : masked, 3);
  Outputs outputs{mergeHeads(weigh(weights, afterZeros(attended[1], 2, ahead))), present[0], present[1]};

  int64_t stage = node.integer("qk_output", 0);
  if (stage < 0 || stage > 2 || (stage != 0 && slides))
    refuse("its attribute 'qk_output' is ", stage, slides ? ", but must be 0 with a sliding cache" : "");
  if (stage != 0 && node.wants(3))
    outputs.push_back((stage == 1 ? where(visible.holds(scores), scores, 0) : weights)
                          .slice(3, ahead, emitter.requireSize(total, "its total length is ", total)));
  return outputs;
}

/// [layouts, blocks, blocks]: 0 where a block of queries attends a block of keys, and minus infinity elsewhere. The
/// arguments say the same as compressed sparse rows.
Tensor blockMask(Tensor starts, Tensor columns) {
  Dim layouts = starts.expectRank(2).size(0), entries = columns.expectIntegers().expectRank(2).size(1);
  Dim blocks = starts.emitter().requireSize(starts.size(1) - 1, "its block_row_indices are empty");
  columns = columns.conform({layouts, entries}, "block_col_indices");
  Tensor ends = starts.expectWithin(0, entries, "a block row index").slice(1, 1, blocks), one = ends.scalarLike(1);
  // An entry's row is the number of rows that have ended by then. So padding falls into one more, which is cut off.
  Tensor rows = ends.scalarLike(0)
                    .expand({layouts, entries + 1})
                    .scatter(ends, {0, -1}, one.expand(ends.shape()), Combiner::Sum)
                    .scan(Combiner::Sum, 1)
                    .slice(1, 0, entries);
  columns = where(less(rows, blocks), columns, 0).expectWithin(0, blocks - 1, "a block column index");
  Tensor hidden = one.toFloat32().scalarLike(-kInfinity).expand({layouts, blocks + 1, blocks});
  return hidden.scatter({rows, columns}, {0, -1, -1}, hidden.scalarLike(0).expand(rows.shape())).slice(1, 0, blocks);
}

Outputs sparseAttention(Node &node) {
  Step step(node, node.integerInput(7), node.input(8));
  Dim room = node.input(3).expectRank(4).size(2), block = node.count("sparse_block_size");
  Tensor mask = blockMask(node.input(5), node.input(6));
  node.emitter().require(min(mask.size(0), mask.size(1)) - 1, "its layout ", mask.shape(), " is empty");
  node.emitter().require(room - step.queries.size(2), "its cache has room for only ", room, " positions");
  step.length.expectWithin(1, min(room, mask.size(1) * block), "an item's length");
  step.first.expectWithin(0, room, "an item's past length");
  step.rotate(node, 9, std::nullopt);
  Tensor keys = writeAfter(node.input(3), step.first, step.keys, step.added, room, /*keepsRest=*/true),
         values = writeAfter(node.input(4), step.first, step.values, step.added, room, /*keepsRest=*/true);

  Tensor scores = scoresOf(step.queries, keys, node.real("scale", 0));
  Tensor keyBlock = minimum(scores.positions(3) / block, mask.size(1) - 1);
  Tensor sparse =
      mask.gather({scores.positions(1) % mask.size(0), step.newest() / block, keyBlock}, {-1, -1, -1}, scores.shape());
  Visible visible{.last = step.newest()};
  return {mergeHeads(weigh(softmax(visible.hideRest(scores + sparse.cast(scores.element())), 3), values)), keys,
          values};
}

const Family kFamily{
    {"com.microsoft.GroupQueryAttention", groupQueryAttention},
    {"com.microsoft.SparseAttention", sparseAttention},
};

} // namespace
} // namespace pliant::importer
