// Random numbers. Each is a hash of a key and its own position, so threads and vectors make no difference.
#include "compiler/import/ops/Operators.h"

#include <bit>
#include <numbers>

namespace pliant::importer {
namespace {

/// The finaliser of SplitMix64, on `key` advanced by `steps`.
Tensor mix(Tensor key, Tensor steps) {
  auto word = [](uint64_t bits) { return Dim(static_cast<int64_t>(bits)); };
  Tensor x = key + (steps.cast(key.element()) + 1) * word(0x9E3779B97F4A7C15);
  x = (x ^ (x >> 30)) * word(0xBF58476D1CE4E5B9);
  x = (x ^ (x >> 27)) * word(0x94D049BB133111EB);
  return x ^ (x >> 31);
}

/// With a seed it is the same on every run, but not on every trip of a loop.
Tensor keyOf(Node &node) {
  Emitter &emitter = node.emitter();
  Shape sources = emitter.trips;
  if (node.has("seed")) {
    sources.push_back(std::bit_cast<uint32_t>(static_cast<float>(node.real("seed"))));
  } else {
    sources = {Dim::symbol(emitter.uniqueName(node.name().str() + ".draw"))};
    graph::DrawOp::create(emitter, ArrayRef(sources));
  }
  Tensor key = scalarOf(emitter, 0).cast(emitter.getIntegerType(64, false));
  for (Dim source : sources)
    key = mix(key, scalarOf(emitter, source));
  return key;
}

/// In [0, 1), with `bits` random bits.
Tensor uniform(Tensor key, ArrayRef<Dim> shape, int bits, Type type) {
  Tensor words = mix(key, arange(key.emitter(), product(shape), key.element())) >> Dim(64 - bits);
  return (words.cast(type) * std::ldexp(1, -bits)).reshape(shape);
}

int precisionOf(DataType type) {
  if (type != DataType::Float32 && type != DataType::Float64 && type != DataType::Float16 && type != DataType::BFloat16)
    refuse("cannot draw elements of type ", nameOf(type));
  return type == DataType::Float64 ? 53 : type == DataType::Float32 ? 24 : type == DataType::Float16 ? 11 : 8;
}

Tensor drawUniform(Node &node, ArrayRef<Dim> shape, DataType type) {
  double low = node.real("low", 0);
  return uniform(keyOf(node), shape, precisionOf(type), carrierOf(node.emitter(), type)) *
             (node.real("high", 1) - low) +
         low;
}

/// By the Box-Muller transform.
Tensor drawNormal(Node &node, ArrayRef<Dim> shape, DataType type) {
  Tensor key = keyOf(node);
  auto draw = [&](int64_t stream) {
    return uniform(mix(key, scalarOf(node.emitter(), stream)), shape, std::max(precisionOf(type), 24),
                   carrierOf(node.emitter(), type));
  };
  Tensor radius = sqrt(-2 * log(1 - draw(0))), angle = draw(1) * (2 * std::numbers::pi);
  return radius * cos(angle) * node.real("scale", 1) + node.real("mean", 0);
}

using Distribution = Tensor (*)(Node &, ArrayRef<Dim>, DataType);

template <Distribution Draw>
Tensor ofShape(Node &node) {
  DataType type = node.dataType("dtype", DataType::Float32);
  Shape shape(ArrayRef(node.integers("shape")));
  for (Dim size : shape)
    node.emitter().require(size, "the shape ", shape, " has a negative size");
  return convert(Draw(node, shape, type), type);
}

template <Distribution Draw>
Tensor likeInput(Node &node) {
  DataType type = node.dataType("dtype", node.input(0).dataType());
  return convert(Draw(node, node.input(0).shape(), type), type);
}

Tensor bernoulli(Node &node) {
  Tensor chance = node.floatInput(0);
  Tensor drawn = uniform(keyOf(node), chance.shape(), chance.element().isF64() ? 53 : 24, chance.element());
  return convert(less(drawn, chance), node.dataType("dtype", chance.dataType()));
}

Tensor multinomial(Node &node) {
  Tensor logits = node.floatInput(0).expectRank(2).toFloat64();
  node.emitter().require(logits.size(1) - 1, "has no class to draw");
  Tensor totals = exp(logits - logits.reduce(Combiner::Max, 1)).scan(Combiner::Sum, 1);
  Tensor drawn = uniform(keyOf(node), {logits.size(0), node.count("sample_size", 1)}, 53, logits.element()) *
                 totals.slice(1, logits.size(1) - 1, 1);
  Tensor passed = lessEqual(totals.unsqueeze(1), drawn.unsqueeze(2)).toInt64().sum(2).squeeze(2);
  return convert(passed, node.dataType("dtype", DataType::Int32));
}

const Family kFamily{
    {"Bernoulli", bernoulli},
    {"Multinomial", multinomial},
    {"RandomNormal", ofShape<drawNormal>},
    {"RandomNormalLike", likeInput<drawNormal>},
    {"RandomUniform", ofShape<drawUniform>},
    {"RandomUniformLike", likeInput<drawUniform>},
};

} // namespace
} // namespace pliant::importer
