// Mixtures of experts, with the meaning that ONNX Runtime's CPU kernels give them. Only the chosen experts run.
#include "compiler/import/ops/Codes.h"
#include "compiler/import/ops/Groups.h"

namespace pliant::importer {
namespace {

/// The sizes of one layer of the experts.
struct Sizes {
  Dim experts, outputs, inputs;
};

struct Layer {
  Tensor apply(Tensor rows, Dim expert) const {
    Tensor y = weights.times(rows, expert);
    if (roundedBlock)
      allowRounding(y, *roundedBlock);
    return bias ? y + bias->conform({sizes.experts, sizes.outputs}, "a bias").at(0, expert) : y;
  }

  Sizes sizes;
  GroupedWeights weights;
  std::optional<Tensor> bias;
  std::optional<int64_t> roundedBlock = std::nullopt;
};

/// Older files name the last two sizes the other way round, but lay the elements out alike.
Tensor weightsOf(Tensor given, const Sizes &sizes, int64_t bits = 8) {
  Emitter &emitter = given.expectRank(3).emitter();
  Shape shape{sizes.experts, sizes.outputs, floorDiv(sizes.inputs * bits, 8)};
  emitter.require(-mod(sizes.inputs * bits, 8), "rows of ", sizes.inputs, " weights do not fill whole bytes");
  Dim misfit = min(abs(given.size(1) - sizes.outputs), abs(given.size(1) - sizes.inputs)) +
               abs(given.size(0) - sizes.experts) + abs(given.count() - product(shape));
  emitter.require(-misfit, "its weights have shape ", given.shape(), ", but must have shape ", shape);
  return given.reshape(shape);
}

/// MoE's inputs are the weights and the bias of each layer in turn.
struct Floats {
  static constexpr size_t kSecond = 4;

  static Dim weightsInSecond(Node &node) { return product(node.input(kSecond).expectRank(3).shape().drop_front()); }

  static Layer layer(Node &node, size_t number, const Sizes &sizes) {
    GroupedWeights weights(stackGroups(weightsOf(node.input(2 + 2 * number), sizes)), sizes.outputs);
    return {sizes, weights, node.optionalInput(3 + 2 * number)};
  }

  static Tensor shares(Node &node, Tensor logits, Tensor chosen) {
    return node.flag("normalize_routing_weights") ? softmax(logits.takeAlong(chosen, 1), 1)
                                                  : softmax(logits, 1).takeAlong(chosen, 1);
  }
};

/// QMoE's are the codes, the scales and the bias of each layer in turn, and then the zero points of each.
struct Codes {
  static constexpr size_t kSecond = 5;

  static int64_t bitsIn(Node &node, size_t number) {
    int64_t bits =
        node.integer("fc" + std::to_string(number + 1) + "_expert_weight_bits", node.integer("expert_weight_bits", 4));
    if (!llvm::is_contained({2, 3, 4, 8}, bits))
      refuse("its weights have ", bits, " bits, and not 2, 3, 4 or 8");
    return bits;
  }

  static Dim weightsInSecond(Node &node) {
    return floorDiv(product(node.input(kSecond).expectRank(3).shape().drop_front()) * 8, bitsIn(node, 1));
  }

  static Layer layer(Node &node, size_t number, const Sizes &sizes) {
    node.choice("quant_type", {"int"});
    node.ignore({"fc3_expert_weight_bits"});
    if (node.integer("weights_prepacked", -1) > 0)
      refuse("its weights are prepacked for another runtime's kernels");
    int64_t bits = bitsIn(node, number), block = node.integer("block_size", 0) == 0 ? 0 : blockSize(node);
    Tensor scales = node.input(3 + 3 * number).expectFloats().expectRank(2, 3);
    if (block == 0 && scales.rank() == 3)
      scales = scales.conformAxis(2, 1, "without a 'block_size', a tensor of scales").squeeze(2);
    bool hasBlocks = scales.rank() == 3;
    Shape table{sizes.experts, sizes.outputs};
    if (hasBlocks)
      table.push_back(ceilDiv(sizes.inputs, block));
    auto spread = [&](Tensor parameter) {
      parameter = parameter.cast(scales.element());
      return hasBlocks ? repeatedAlong(stackGroups(parameter), 1, block, sizes.inputs)
                       : stackGroups(parameter.unsqueeze(2));
    };

    Tensor zero = scales.scalarLike(1 << (bits - 1));
    if (std::optional<Tensor> given = node.optionalInput(11 + number)) {
      Shape packed = table;
      packed.back() = ceilDiv(table.back() * bits, 8);
      zero = spread(fieldsOf(given->conform(packed, "a tensor of zero points"), bits, table.back(), "zero points"));
    }
    Tensor codes = fieldsOf(stackGroups(weightsOf(node.input(2 + 3 * number), sizes, bits)), bits, sizes.inputs,
                            "the experts' weights");
    Tensor weights = (codes.cast(scales.element()) - zero) * spread(scales.conform(table, "a tensor of scales"));
    // The schema gives blocks of 8 bits the int8 level, whatever the node says.
    bool rounds = (asksForInt8(node) || bits == 8) && hasBlocks;
    GroupedWeights grouped(weights, sizes.outputs);
    return {sizes, grouped, node.optionalInput(4 + 3 * number), rounds ? std::optional(block) : std::nullopt};
  }

  /// The kernel for three bits normalises the logits' shares if the node asks, and never `router_weights`. The one for
  /// other widths always normalises the first, and the second if the node asks. It drops a negative share.
  static Tensor shares(Node &node, Tensor logits, Tensor chosen) {
    bool hasThreeBits = bitsIn(node, 0) == 3 || bitsIn(node, 1) == 3;
    bool normalizes = node.flag("normalize_routing_weights") && !hasThreeBits;
    std::optional<Tensor> given = node.optionalInput(14);
    if (!given)
      return hasThreeBits ? Floats::shares(node, logits, chosen) : softmax(logits.takeAlong(chosen, 1), 1);
    Tensor own = given->conform(logits.shape(), "router_weights").takeAlong(chosen, 1), sum = own.sum(1);
    return maximum(normalizes ? own * where(equal(sum, 0), 0, 1 / sum) : own, 0);
  }
};

/// Gates and the values that they let through take turns along a row.
Tensor swiglu(Node &node, Tensor x) {
  Dim half = floorDiv(x.size(1), 2);
  Tensor gate = x.slice(1, 0, half, 2), value = x.slice(1, 1, half, 2);
  if (node.has("swiglu_limit")) {
    double limit = node.real("swiglu_limit");
    gate = minimum(gate, limit);
    value = clamp(value, -limit, limit);
  }
  return gate * sigmoid(scaled(gate, node.real("activation_alpha", 1))) * (value + node.real("activation_beta", 0));
}

Tensor activate(Node &node, StringRef kind, Tensor x) {
  return kind == "swiglu" ? swiglu(node, x)
         : kind == "relu" ? maximum(x, 0)
         : kind == "gelu" ? gelu(x, /*exact=*/false)
         : kind == "silu" ? x * sigmoid(x)
                          : x;
}

template <typename Format>
Tensor mixture(Node &node) {
  StringRef kind = node.choice("activation_type", {"relu", "gelu", "silu", "swiglu", "identity"});
  if (node.integer("swiglu_fusion", 0) != 1 && kind == "swiglu")
    refuse("Pliant supports 'swiglu' only with 'swiglu_fusion' 1");
  node.expectZero("swiglu_limit_after_activation");
  node.ignore({"activation_alpha", "activation_beta", "swiglu_limit", "use_sparse_mixer"});
  Tensor input = node.floatInput(0).expectRank(2, 3);
  // Where the graph leaves the width open, the weights are taken to be in today's layout, which gives it.
  if (!input.size(-1).constant())
    input = input.conformAxis(-1, node.input(Format::kSecond).expectRank(3).size(1), "the input");
  Dim width = input.size(-1), tokens = product(input.shape().drop_back()), k = node.count("k", 1);
  Dim experts = node.input(2).expectRank(3).size(0);
  Tensor x = input.reshape({tokens, width});
  Tensor logits = node.input(1).expectElementOf(x).conform({tokens, experts}, "router_probs");
  node.emitter().require(experts - k, "cannot choose ", k, " of ", experts, " experts");

  Dim inner = floorDiv(Format::weightsInSecond(node), max(width, 1));
  Layer up = Format::layer(node, 0, {experts, kind == "swiglu" ? 2 * inner : inner, width}),
        down = Format::layer(node, 1, {experts, width, inner});
  // Of equal experts, the later ones win.
  Tensor chosen = (experts - 1) - logits.flip(1).order(1, k, /*descending=*/true);
  Tensor results = byGroup(x, chosen, experts, [&](Dim expert, Tensor rows) {
    return down.apply(activate(node, kind, up.apply(rows, expert)), expert);
  });
  return (results * Format::shares(node, logits, chosen).unsqueeze(2)).sum(1).reshape(input.shape());
}

const Family kFamily{
    {"com.microsoft.MoE", mixture<Floats>},
    {"com.microsoft.QMoE", mixture<Codes>},
};

} // namespace
} // namespace pliant::importer
