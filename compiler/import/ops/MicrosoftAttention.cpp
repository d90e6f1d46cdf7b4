// The attention operators that ONNX Runtime's optimisers write, with the meaning that its CPU kernels give them.
#include "compiler/import/ops/Heads.h"
#include "compiler/import/ops/Window.h"

namespace pliant::importer {
namespace {

/// Optimisers write attributes out even where they have their default.
void expectDefault(Node &node, StringRef attribute, int64_t byDefault = 0) {
  if (node.integer(attribute, byDefault) != byDefault)
    refuse("Pliant supports its attribute '", attribute, "' only as ", byDefault);
}

/// Which keys a mask keeps. One of rank 1 holds each item's length, and then perhaps each item's start.
Tensor keptBy(Tensor mask, Tensor scores) {
  Dim batch = scores.size(0), keys = scores.size(3);
  if (mask.expectIntegers().expectRank(1, 3).rank() > 1)
    return less(0, (mask.rank() == 2 ? mask.unsqueeze(1) : mask).unsqueeze(1))
        .expand({batch, 1, mask.rank() == 2 ? 1 : scores.size(2), keys});
  mask.emitter().require(-min(abs(mask.size(0) - batch), abs(mask.size(0) - 2 * batch)), "its mask ", mask.shape(),
                         " does not fit a batch of ", batch);
  Tensor bounds = mask.withLength(0, 2 * batch).cast(mask.emitter().getI64Type()), key = scores.positions(3);
  return less(key, bounds.slice(0, 0, batch).along(0, 4)) & lessEqual(bounds.slice(0, batch, batch).along(0, 4), key);
}

/// What Attention and MultiHeadAttention share. The keys and values include the past.
Tensor attend(Node &node, Tensor queries, Tensor keys, Tensor values, size_t maskPosition, Dim past) {
  Tensor scores = scoresOf(queries, keys, node.real("scale", 0));
  if (std::optional<Tensor> bias = node.optionalInput(5))
    scores = scores + bias->expand(scores.shape());
  double hidden = node.real("mask_filter_value", -10000);
  if (std::optional<Tensor> mask = node.optionalInput(maskPosition))
    scores = scores + where(keptBy(*mask, scores), scores.scalarLike(0), hidden);
  Visible visible;
  if (node.flag("unidirectional"))
    visible.upTo(scores.positions(2) + (queries.size(2) == 1 ? keys.size(2) : past));
  return mergeHeads(weigh(softmax(visible.hideRest(scores), 3), values));
}

/// The sizes of queries, keys and values that lie side by side.
std::array<Tensor, 3> splitProjections(Tensor all, ArrayRef<Dim> sizes) {
  all = all.conform(all.shapeWith(-1, sizes[0] + sizes[1] + sizes[2]), "the tensor of all three projections");
  return {all.slice(-1, 0, sizes[0]), all.slice(-1, sizes[0], sizes[1]), all.slice(-1, sizes[0] + sizes[1], sizes[2])};
}

Outputs attention(Node &node) {
  expectDefault(node, "do_rotary");
  expectDefault(node, "past_present_share_buffer");
  node.ignore({"rotary_embedding_dim"});
  Tensor all = matmul(node.input(0).expectRank(3, 3), node.input(1).expectRank(2, 2));
  if (std::optional<Tensor> bias = node.optionalInput(2))
    all = all + bias->conform(all.size(2), "the bias");
  Shape sizes = node.has("qkv_hidden_sizes") ? Shape(ArrayRef(boundedList(node, "qkv_hidden_sizes", 3, 1, {})))
                                             : Shape(3, floorDiv(all.size(2), 3));
  auto [queries, keys, values] = splitProjections(all, sizes);
  for (Tensor *each : {&queries, &keys, &values})
    *each = splitHeads(*each, node.count("num_heads"));
  std::optional<Tensor> past = node.optionalInput(4);
  if (past) {
    past = past->expectRank(5, 5).conform(past->shapeWith(0, 2), "the past");
    keys = afterCache(past->at(0, 0), keys);
    values = afterCache(past->at(0, 1), values);
  }
  Outputs outputs{attend(node, queries, keys, values, 3, past ? past->size(3) : 0)};
  if (node.wants(1))
    outputs.push_back(concat({keys.unsqueeze(0), values.unsqueeze(0)}, 0));
  return outputs;
}

Outputs multiHeadAttention(Node &node) {
  Dim heads = node.count("num_heads");
  std::optional<Tensor> bias = node.optionalInput(3), pastKeys = node.optionalInput(6);
  Tensors parts;
  Dim start = 0;
  for (size_t position : {0, 1, 2}) {
    // Keys and values that are already in heads are a cache, which has had its bias.
    Tensor x = node.input(position).expectRank(3, position == 0 ? 3 : 4);
    if (x.rank() == 3 && bias) {
      node.emitter().require(bias->expectRank(1, 1).size(0) - start - x.size(2), "its bias ", bias->shape(),
                             " is too short");
      x = x + bias->slice(0, start, x.size(2));
    }
    start = start + (x.rank() == 3 ? x.size(2) : heads * x.size(3));
    parts.push_back(x.rank() == 3 ? splitHeads(x, heads) : x);
  }
  Tensor keys = afterCache(pastKeys, parts[1]), values = afterCache(node.optionalInput(7), parts[2]);
  return {attend(node, parts[0], keys, values, 4, pastKeys ? pastKeys->size(2) : 0), keys, values};
}

/// `positions` is [batch or 1, positions]. The node's inputs from `firstTable` are the cosines and sines.
Tensor rotateAt(Node &node, Tensor x, Tensor positions, size_t firstTable, bool interleaved) {
  auto angles = [&](size_t table) { return node.input(table).expectRank(2, 2).take(positions, 0); };
  return rotate(x, angles(firstTable), angles(firstTable + 1), interleaved);
}

/// A cache of `length` that holds each item's first `used` past positions, then the new ones, and then zeros.
Tensor writeAfter(std::optional<Tensor> past, Tensor x, Tensor used, Dim length) {
  Shape shape = x.shapeWith(2, length);
  Tensor own = arange(x.emitter(), length, used.element()).along(2, 4) - used;
  Tensor fresh = where(less(own, x.size(2)), x.gather(clamp(own, 0, x.size(2) - 1), {0, 1, -1, 3}, shape), 0);
  return past ? where(less(own, 0), past->conform(x.shapeWith(2, past->size(2)), "the past").withLength(2, length),
                      fresh)
              : fresh;
}

Outputs groupQueryAttention(Node &node) {
  Emitter &emitter = node.emitter();
  expectDefault(node, "smooth_softmax", node.integer("smooth_softmax", 0) < 0 ? -1 : 0);
  expectDefault(node, "causal", 1);
  expectDefault(node, "qk_output");
  expectDefault(node, "sliding_window_cache");
  node.choice("k_quant_type", {"NONE"});
  node.choice("v_quant_type", {"NONE"});
  node.ignore({"qk_norm_epsilon"}); // It belongs to inputs that are refused.
  Dim heads = node.count("num_heads"), shared = node.count("kv_num_heads");
  Dim size = floorDiv(node.input(0).size(-1), heads + 2 * shared);
  auto [queries, keys, values] = node.optionalInput(1)
                                     ? std::array{node.input(0), node.input(1), node.input(2)}
                                     : splitProjections(node.input(0), {heads * size, shared * size, shared * size});
  queries = splitHeads(queries, heads);
  keys = splitHeads(keys, shared);
  values = splitHeads(values, shared);
  std::optional<Tensor> pastKeys = node.optionalInput(3);
  Dim batch = queries.size(0), fresh = queries.size(2), room = pastKeys ? pastKeys->size(2) : 0,
      total = node.input(6).expectIntegers().onlyElement();
  Dim length = max(total, room);
  // Each item's last position. In a first prompt, padding follows it; later, the new positions end with it.
  Tensor last = node.input(5)
                    .reshape(batch)
                    .cast(emitter.getI64Type())
                    .along(0, 4)
                    .expectWithin(0, length - 1, "an item's last position");
  Tensor isFirstPrompt = equal(scalarOf(emitter, total), fresh);
  Tensor used = where(isFirstPrompt, 0, last + 1 - fresh).expectWithin(0, room, "an item's past length");
  Tensor position = queries.positions(2) + used;
  bool interleaved = node.flag("rotary_interleaved");
  if (node.flag("do_rotary")) {
    Tensor ids = position.squeeze({1, 3});
    // In a first prompt, every item counts up from the very first id.
    if (std::optional<Tensor> given = node.optionalInput(9)) {
      Tensor all = given->expectIntegers().expectRank(2, 2).cast(ids.element());
      ids = where(isFirstPrompt, ids + all.flatten().withLength(0, 1), all.expand(ids.shape()));
    }
    queries = rotateAt(node, queries, ids, 7, interleaved);
    keys = rotateAt(node, keys, ids, 7, interleaved);
  } else {
    for (size_t unused : {7, 8, 9})
      node.optionalInput(unused);
  }
  keys = writeAfter(pastKeys, keys, used, length);
  values = writeAfter(node.optionalInput(4), values, used, length);

  Tensor scores = softcapped(scoresOf(queries, keys, node.real("scale", 0)), node.real("softcap", 0));
  if (std::optional<Tensor> bias = node.optionalInput(10))
    scores = scores + bias->withLength(-1, length).expand(scores.shape());
  Visible visible;
  visible.upTo(position);
  if (node.integer("local_window_size", -1) != -1)
    visible.from(position - Dim(node.count("local_window_size") - 1));
  return {mergeHeads(weigh(softmax(visible.hideRest(scores), 3), values)), keys, values};
}

Tensor rotaryEmbedding(Node &node) {
  expectDefault(node, "is_packed_batching");
  if (node.real("scale", 1) != 1)
    refuse("Pliant does not support its attribute 'scale'");
  Tensor x = node.input(0).expectRank(3, 4), ids = node.input(1).expectIntegers().expectRank(0, 2);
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
  // One number is the position of the first token.
  Tensor positions =
      ids.rank() == 2 ? ids : ids.scalar() + arange(node.emitter(), split.size(2), ids.element()).unsqueeze(0);
  Tensor y = rotateAt(node, split, positions, 2, node.flag("interleaved"));
  return x.rank() == 3 ? mergeHeads(y).conform(x.shape(), "the result") : y;
}

constexpr Operator kOperators[] = {
    {"com.microsoft.Attention", attention},
    {"com.microsoft.GroupQueryAttention", groupQueryAttention},
    {"com.microsoft.MultiHeadAttention", multiHeadAttention},
    {"com.microsoft.RotaryEmbedding", rotaryEmbedding},
};
const Family kFamily("MicrosoftAttention", kOperators);

} // namespace
} // namespace pliant::importer
