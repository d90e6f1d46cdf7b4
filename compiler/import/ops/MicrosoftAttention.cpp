// The attention operators that ONNX Runtime's optimisers write, with the meaning that its CPU kernels give them.
#include "compiler/import/Contents.h"
#include "compiler/import/ops/Codes.h"
#include "compiler/import/ops/Heads.h"
#include "compiler/import/ops/Window.h"

namespace pliant::importer {
namespace {

/// Which keys a mask keeps. One of rank 1 holds each item's length. Then may come each item's start, or else two lists
/// of `batch + 1` offsets that say nothing more.
Tensor keptBy(Tensor mask, Tensor scores) {
  Dim batch = scores.size(0), keys = scores.size(3);
  if (mask.expectIntegers().expectRank(1, 3).rank() > 1)
    return less(0, (mask.rank() == 2 ? mask.unsqueeze(1) : mask).unsqueeze(1))
        .expand({batch, 1, mask.rank() == 2 ? 1 : scores.size(2), keys});
  Dim size = mask.size(0);
  mask.emitter().require(-min(min(abs(size - batch), abs(size - 2 * batch)), abs(size - 3 * batch - 2)), "its mask ",
                         mask.shape(), " does not fit a batch of ", batch);
  Tensor bounds = mask.withLength(0, 2 * batch).toInt64(), key = scores.positions(3);
  Tensor starts = bounds.slice(0, batch, batch) * isEqual(size, 2 * batch);
  return less(key, bounds.slice(0, 0, batch).along(0, 4)) & lessEqual(starts.along(0, 4), key);
}

/// What comes before the new keys and values.
struct Past {
  std::optional<Tensor> keys = std::nullopt, values = std::nullopt;
  /// With `past_present_share_buffer`, they have a fixed size, of which this many positions are in use.
  std::optional<Tensor> length = std::nullopt;
  /// [batch / beams, beams, positions]: in a beam search, which beam's cache holds each position of each beam.
  std::optional<Tensor> beams = std::nullopt;

  Dim positions() const {
    if (!keys)
      return 0;
    keys->expectRank(4);
    if (!length)
      return keys->size(2);
    Dim given = length->expectIntegers().onlyElement();
    return keys->emitter().requireSize(given, "its past length is ", given);
  }

  /// What the queries attend, and the next call's cache.
  std::pair<Tensor, Tensor> append(std::optional<Tensor> cache, Tensor x) const {
    if (!cache || !length) {
      Tensor all = afterCache(cache, x);
      return {all, all};
    }
    Dim used = positions(), room = cache->expectRank(4).size(2);
    Dim rest = x.emitter().requireSize(room - used - x.size(2), "its cache has room for ", room, " positions, not for ",
                                       used, " and ", x.size(2), " more");
    Tensor before = cache->slice(2, 0, used);
    Tensor present = concat({before, x, cache->slice(2, room - rest, rest)}, 2);
    return {concat({beams ? ofOwnBeams(before, x.size(2)) : before, x}, 2),
            present.conform(cache->shape(), "the present")};
  }

private:
  /// A prompt, which has more than one new position, comes before the beams part.
  Tensor ofOwnBeams(Tensor cache, Dim fresh) const {
    Emitter &emitter = cache.emitter();
    Dim width = beams->expectIntegers().expectRank(3).size(1), used = cache.size(2);
    emitter.require(beams->size(2) - used, "its cache_indirection ", beams->shape(), " is shorter than its past");
    Tensor from = beams->slice(2, 0, used).expectWithin(0, width - 1, "a beam").toInt64();
    from = where(equal(scalarOf(emitter, fresh), 1), from, from.positions(1)) + from.positions(0) * width;
    return cache.gather(from.reshape({cache.size(0), 1, used, 1}), {-1, 1, 2, 3}, cache.shape());
  }
};

/// Gives the result, the present keys and values, and the scores. The arguments are in heads.
Outputs attend(Node &node, ArrayRef<Tensor> heads, const Past &past, std::optional<Tensor> mask,
               std::optional<Tensor> bias) {
  if (past.keys.has_value() != past.values.has_value())
    refuse("needs past keys and past values together");
  auto [keys, presentKeys] = past.append(past.keys, heads[1]);
  auto [values, presentValues] = past.append(past.values, heads[2]);
  Tensor scores = scoresOf(heads[0], keys, node.real("scale", 0));
  if (bias)
    scores = scores + bias->expand(scores.shape());
  double hidden = node.real("mask_filter_value", -10000);
  if (mask)
    scores = scores + where(keptBy(*mask, scores), scores.scalarLike(0), hidden);
  Visible visible;
  if (node.flag("unidirectional"))
    visible.upTo(scores.positions(2) + (heads[0].size(2) == 1 ? keys.size(2) : past.positions()));
  scores = visible.hideRest(scores);
  return {mergeHeads(weigh(softmax(scores, 3), values)), presentKeys, presentValues,
          maximum(scores, std::numeric_limits<float>::lowest())};
}

/// For the operators that project their own input, into `all`, and keep keys and values in one tensor.
Outputs attendProjected(Node &node, Tensor all, std::optional<Tensor> cache, std::optional<Tensor> length,
                        std::optional<Tensor> mask, std::optional<Tensor> bias) {
  node.expectZero("do_rotary");
  node.ignore({"rotary_embedding_dim"});
  all = plusOptional(node, all, 2);
  Shape sizes = node.has("qkv_hidden_sizes") ? Shape(ArrayRef(boundedList(node, "qkv_hidden_sizes", 3, 1, {})))
                                             : Shape(3, floorDiv(all.size(2), 3));
  std::array<Tensor, 3> heads = splitProjections(all, sizes);
  for (Tensor &each : heads)
    each = splitHeads(each, node.count("num_heads"));
  Past past;
  bool sharesBuffer = node.flag("past_present_share_buffer");
  if (cache) {
    if (sharesBuffer && !length)
      refuse("its 'past_present_share_buffer' needs the input past_sequence_length");
    cache = cache->expectRank(5).conform(cache->shapeWith(0, 2), "the past");
    past = {cache->at(0, 0), cache->at(0, 1), sharesBuffer ? length : std::nullopt};
  }
  Outputs outputs = attend(node, heads, past, mask, bias);
  if (!node.wants(1))
    return {outputs[0]};
  return {outputs[0], concat({outputs[1].value().unsqueeze(0), outputs[2].value().unsqueeze(0)}, 0)};
}

Outputs attention(Node &node) {
  return attendProjected(node, matmul(node.input(0).expectRank(3), node.input(1).expectRank(2)), node.optionalInput(4),
                         node.optionalInput(6), node.optionalInput(3), node.optionalInput(5));
}

Outputs quantizedAttention(Node &node) {
  Tensor sums = centredProduct(node.input(0).expectIntegers().expectRank(3), optionalScalar(node, 6),
                               node.input(1).expectIntegers().expectRank(2), node.optionalInput(7));
  return attendProjected(node, scaledSums(sums, node.input(3).scalar() * node.input(4)), node.optionalInput(8),
                         std::nullopt, node.optionalInput(5), std::nullopt);
}

/// The first three inputs, with their shares of `bias`.
Tensors headsOf(Node &node, std::optional<Tensor> bias) {
  Dim heads = node.count("num_heads"), start = 0;
  Tensors parts;
  for (size_t position : {0, 1, 2}) {
    // Keys and values that are already in heads are a cache, which has had its bias.
    Tensor x = node.input(position).expectRank(3, position == 0 ? 3 : 4);
    if (x.rank() == 3 && bias) {
      node.emitter().require(bias->expectRank(1).size(0) - start - x.size(2), "its bias ", bias->shape(),
                             " is too short");
      x = x + bias->slice(0, start, x.size(2));
    }
    start = start + (x.rank() == 3 ? x.size(2) : heads * x.size(3));
    parts.push_back(x.rank() == 3 ? splitHeads(x, heads) : x);
  }
  return parts;
}

Outputs multiHeadAttention(Node &node) {
  Past past{node.optionalInput(6), node.optionalInput(7), node.optionalInput(8), node.optionalInput(9)};
  return attend(node, headsOf(node, node.optionalInput(3)), past, node.optionalInput(4), node.optionalInput(5));
}

Outputs decoderMaskedAttention(Node &node) {
  node.ignore({"output_qk"});
  node.optionalInput(8); // The number of beams, which the shape of the next input gives too.
  Past past{node.optionalInput(5), node.optionalInput(6), node.optionalInput(7), node.optionalInput(9)};
  if (!node.flag("past_present_share_buffer"))
    past.length.reset();
  else if (past.keys && !past.length)
    refuse("its 'past_present_share_buffer' needs the input past_sequence_length");
  return attend(node, headsOf(node, node.optionalInput(10)), past, node.optionalInput(3), node.optionalInput(4));
}

/// Splits the input into heads, and joins them again after `turn`. The inputs from 2 on are the cosines and sines.
Tensor turnHeads(Node &node, llvm::function_ref<Tensor(Tensor)> turn) {
  node.ignore({"is_packed_batching"}); // Each token has its own position either way.
  Tensor x = node.input(0).expectRank(3, 4);
  Dim pairs = node.input(2).size(-1);
  bool isPartial = node.integer("rotary_embedding_dim", 0) != 0;
  if (isPartial)
    node.emitter().requireEqual(2 * pairs, node.count("rotary_embedding_dim"), "its tables have ", pairs,
                                " columns, which is not half of 'rotary_embedding_dim'");
  Dim heads = node.integer("num_heads", 0) == 0 ? floorDiv(x.size(2), 2 * pairs) : node.count("num_heads");
  Tensor split = x.rank() == 3 ? splitHeads(x, heads) : x;
  if (!isPartial)
    node.emitter().requireEqual(2 * pairs, split.size(3), "its tables have ", pairs,
                                " columns, but its heads the size ", split.size(3));
  return x.rank() == 3 ? mergeHeads(turn(split)).conform(x.shape(), "the result") : turn(split);
}

Tensor rotaryEmbedding(Node &node) {
  node.ignore({"scale"}); // As ONNX Runtime's kernel does.
  Tensor ids = node.input(1).expectIntegers().expectRank(0, 2);
  return turnHeads(node, [&](Tensor x) {
    // One number is the position of the first token.
    Tensor positions =
        ids.rank() == 2 ? ids : ids.scalar() + arange(node.emitter(), x.size(2), ids.element()).unsqueeze(0);
    return rotateAt(node, x, positions, 2, node.flag("interleaved"));
  });
}

/// Each token has a position in time, height and width, and each pair of a head turns by one of those.
Tensor multimodalRotaryEmbedding(Node &node) {
  Axes sections = boundedList(node, "mrope_section", 3, 0, {});
  Dim pairs = node.input(2).expectRank(2).size(1);
  node.emitter().requireEqual(sections[0] + sections[1] + sections[2], pairs, "its 'mrope_section' ",
                              Shape(ArrayRef(sections)), " does not add up to the ", pairs, " columns of its tables");
  Tensor ids = node.input(1).expectIntegers().expectRank(3).unsqueeze(3);
  ids = ids.conformAxis(0, 3, "position_ids");
  Tensor pair = arange(node.emitter(), pairs), positions = ids.at(0, 0);
  bool alternates = node.flag("mrope_layout");
  for (int64_t axis : {1, 2}) {
    Tensor isOwn = alternates ? equal(pair % 3, Dim(axis)) & less(pair, Dim(3 * sections[axis]))
                              : lessEqual(Dim(sections[0] + (axis - 1) * sections[1]), pair);
    positions = where(isOwn, ids.at(0, axis), positions);
  }
  auto angles = [&](size_t position) {
    Tensor table = node.input(position).conform(node.input(2).shape(), "a table of angles");
    return scaled(table.gather(positions, {-1, 2}, positions.shape()), node.real("scale", 1));
  };
  return turnHeads(node, [&](Tensor x) { return rotate(x, angles(2), angles(3), node.flag("interleaved")); });
}

const Family kFamily{
    {"com.microsoft.Attention", attention},
    {"com.microsoft.DecoderMaskedMultiHeadAttention", decoderMaskedAttention},
    {"com.microsoft.MRotaryEmbedding", multimodalRotaryEmbedding},
    {"com.microsoft.MultiHeadAttention", multiHeadAttention},
    {"com.microsoft.QAttention", quantizedAttention},
    {"com.microsoft.RotaryEmbedding", rotaryEmbedding},
};

} // namespace
} // namespace pliant::importer
