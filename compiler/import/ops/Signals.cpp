// Fourier transforms, windows and filter banks, all computed in f64. A complex number is a last axis of size 2.
#include "compiler/import/ops/Operators.h"

#include <numbers>

namespace pliant::importer {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
/// The longest transform that is one product with a matrix, if its length has factors.
constexpr int64_t kLongestDirect = 64;

Tensor conjugate(Tensor z) { return z * (1 - 2 * z.positions(-1).toFloat64()); }

Tensor times(Tensor a, Tensor b) { return a * b.slice(-1, 0, 1) - conjugate(a.flip(-1)) * b.slice(-1, 1, 1); }

/// exp(-2 pi i steps/period). The steps are reduced exactly first, which keeps long transforms accurate.
Tensor rootOfUnity(Tensor steps, Dim period) {
  Tensor angle = ((steps % period).toFloat64() * -kTurn / period).unsqueeze(-1);
  return concat({cos(angle), sin(angle)}, -1);
}

/// The transform of each row of [rows, length, 2], by Cooley and Tukey. The length is the product of `factors`.
Tensor byFactors(Tensor z, ArrayRef<Dim> factors) {
  Emitter &emitter = z.emitter();
  Dim rows = z.size(0), radix = factors.front(), rest = product(factors.drop_front());
  Tensor roots = rootOfUnity(arange(emitter, radix).unsqueeze(1) * arange(emitter, radix), radix).unsqueeze(1);
  Tensor matrix = concat({roots, conjugate(roots).flip(-1)}, 1).reshape({2 * radix, 2 * radix});
  Tensor y = matmul(z.reshape({rows, radix, rest, 2}).moveAxis(1, 2).reshape({rows * rest, 2 * radix}), matrix)
                 .reshape({rows, rest, radix, 2});
  if (factors.size() > 1) {
    y = times(y, rootOfUnity(arange(emitter, rest).unsqueeze(1) * arange(emitter, radix), rest * radix));
    y = byFactors(y.moveAxis(1, 2).reshape({rows * radix, rest, 2}), factors.drop_front())
            .reshape({rows, radix, rest, 2})
            .moveAxis(1, 2);
  }
  return y.reshape(z.shape());
}

/// None if the length is not known, or has a large prime factor.
std::optional<Shape> smallFactors(Dim length) {
  Shape factors;
  int64_t rest = length.constant().value_or(0);
  for (int64_t factor = kLongestDirect / 2; rest > kLongestDirect && factor > 1; --factor)
    for (; rest > kLongestDirect && rest % factor == 0; rest /= factor)
      factors.push_back(factor);
  if (rest == 0 || rest > kLongestDirect)
    return std::nullopt;
  factors.push_back(rest);
  return factors;
}

/// Any other length, by Bluestein: as a convolution, whose own length is a fourth power.
Tensor byChirp(Tensor z) {
  Emitter &emitter = z.emitter();
  Dim length = z.size(1);
  Tensor fourthRoot = ceil(sqrt(sqrt(scalarOf(emitter, 2 * length).toFloat64()))).toInt64();
  Shape factors(4, max(min(fourthRoot.onlyElement(), 1 << 12), 1));
  Dim whole = product(factors);
  Tensor position = arange(emitter, whole), distance = minimum(position, whole - position);
  Tensor chirp = rootOfUnity(arange(emitter, length) * arange(emitter, length), 2 * length);
  Tensor filter = byFactors(conjugate(rootOfUnity(distance * distance, 2 * length)).unsqueeze(0), factors);
  Tensor spectrum = times(byFactors(times(z, chirp).withLength(1, whole), factors), filter);
  return times(conjugate(byFactors(conjugate(spectrum), factors)).withLength(1, length), chirp) / whole;
}

/// Along the last axis but one.
Tensor transform(Tensor z) {
  Tensor rows = z.reshape({product(z.shape().drop_back(2)), z.size(-2), 2});
  std::optional<Shape> factors = smallFactors(z.size(-2));
  return (factors ? byFactors(rows, *factors) : byChirp(rows)).reshape(z.shape());
}

/// Exporters write a phase as pi if the imaginary part is over 0, and as -pi if it is 0, where PyTorch gives pi. Unless
/// the length is a power of two, ONNX Runtime's rounding lifts a negative mean off the axis, and published vocoders
/// sound wrong without that. This lifts it by less than a rounding error.
Tensor forwardTransform(Tensor z) {
  Tensor y = transform(z);
  if (llvm::has_single_bit<uint64_t>(z.size(-2).constant().value_or(1)))
    return y;
  Tensor real = y.slice(-1, 0, 1), imaginary = y.slice(-1, 1, 1);
  return concat({real, where(equal(imaginary, 0), maximum(real * -0x1p-53, 0), imaginary)}, -1);
}

Tensor complexInput(Node &node) {
  Tensor x = node.floatInput(0).expectRankAtLeast(2);
  node.emitter().require(min(x.size(-1) - 1, 2 - x.size(-1)), "the last size of its input ", x.shape(),
                         " must be 1 or 2");
  return x.toFloat64().withLength(-1, 2);
}

Dim positive(Node &node, Dim size, StringRef what) {
  return node.emitter().requireSize(size - 1, "its ", what, " is ", size) + 1;
}

Tensor oneSided(Node &node, Tensor spectrum) {
  node.emitter().requireEqual(node.input(0).size(-1), 1, "cannot take one side of the spectrum of a complex signal");
  return spectrum.slice(-2, 0, floorDiv(spectrum.size(-2), 2) + 1);
}

Tensor fourierTransform(Node &node) {
  Tensor z = complexInput(node);
  Axes given = node.opset() < 20       ? Axes{node.integer("axis", 1)}
               : node.optionalInput(2) ? node.constantInput(2)
                                       : Axes{-2};
  if (given.size() != 1 || normalizeAxis(given[0], z.rank()) == z.rank() - 1)
    refuse("needs one axis, and not the last");
  z = z.moveAxis(given[0], -2);
  bool inverse = node.flag("inverse"), halved = node.flag("onesided");
  Dim whole = inverse && halved ? 2 * z.size(-2) - 2 : z.size(-2);
  Dim length = positive(node, node.optionalInput(1) ? node.integerInput(1) : whole, "length");
  z = z.withLength(-2, length);
  if (inverse && halved) {
    Tensor position = arange(node.emitter(), length), mirrored = z.take(minimum(position, length - position), -2);
    z = where(less(length - position, position).unsqueeze(1), conjugate(mirrored), mirrored);
  }
  Tensor y = inverse ? conjugate(transform(conjugate(z))) / length : forwardTransform(z);
  if (halved)
    y = inverse ? y.slice(-1, 0, 1) : oneSided(node, y);
  return y.moveAxis(-2, given[0]).cast(node.input(0).element());
}

Tensor shortTimeTransform(Node &node) {
  Emitter &emitter = node.emitter();
  // PyTorch leaves out the last axis of a real signal.
  bool isBare = node.input(0).expectRank(2, 3).rank() == 2;
  Tensor z = isBare ? node.floatInput(0).toFloat64().unsqueeze(2).withLength(2, 2) : complexInput(node);
  std::optional<Tensor> window = node.optionalInput(2);
  Dim step = positive(node, node.integerInput(1), "step");
  Dim given = node.optionalInput(3) ? node.integerInput(3) : window ? window->size(0) : z.size(1);
  Dim length = positive(node, given, "frame's length");
  if (window && window->size(0).constant()) {
    emitter.requireEqual(window->size(0), length, "its window ", window->shape(), " does not fit frames of ", length);
    length = window->size(0);
  }
  Dim room =
      emitter.requireSize(z.size(1) - length, "its signal of ", z.size(1), " is shorter than a frame of ", length);
  Tensor frames = z.take(arange(emitter, floorDiv(room, step) + 1).unsqueeze(1) * step + arange(emitter, length), 1);
  Tensor y =
      forwardTransform(window ? frames * window->conform(length, "the window").toFloat64().unsqueeze(1) : frames);
  if (node.flag("onesided", true))
    y = isBare ? y.slice(2, 0, floorDiv(length, 2) + 1) : oneSided(node, y);
  return y.cast(node.input(0).element());
}

Tensor inAskedType(Node &node, Tensor x) { return convert(x, node.dataType("output_datatype", DataType::Float32)); }

Tensor cosineWindow(Node &node, double constant, double first, double second = 0) {
  Dim given = node.integerInput(0), size = node.emitter().requireSize(given, "its size is ", given);
  Tensor angle = arange(node.emitter(), size).toFloat64() * kTurn / (node.flag("periodic", true) ? size : size - 1);
  return inAskedType(node, constant - first * cos(angle) + second * cos(2 * angle));
}

Tensor hammingWindow(Node &node) {
  if (node.opset() < 29)
    return cosineWindow(node, 25.0 / 46, 21.0 / 46);
  return cosineWindow(node, node.real("alpha", 0.54F), node.real("beta", 0.46F));
}

Tensor melWeights(Node &node) {
  Emitter &emitter = node.emitter();
  Dim bands = positive(node, node.integerInput(0), "number of bands");
  Dim length = positive(node, node.integerInput(1), "length");
  // The mel scale is this times a constant, which cancels.
  auto pitch = [&](size_t position) { return log1p(node.input(position).scalar().toFloat64() / 700); };
  Tensor low = pitch(3),
         hertz = 700 * expm1(arange(emitter, bands + 2).toFloat64() * ((pitch(4) - low) / (bands + 2)) + low);
  Tensor edges = floor(hertz * (length + 1) / node.input(2).scalar().toFloat64());
  Tensor left = edges.slice(0, 0, bands), centre = edges.slice(0, 1, bands), right = edges.slice(0, 2, bands);
  Tensor bin = arange(emitter, floorDiv(length, 2) + 1).toFloat64().unsqueeze(1);
  Tensor slope = where(less(bin, centre), (bin - left) / (centre - left), (right - bin) / (right - centre));
  return inAskedType(node, where(equal(bin, centre), 1, maximum(slope, 0)));
}

const Family kFamily{
    {"BlackmanWindow", [](Node &node) { return cosineWindow(node, 0.42, 0.5, 0.08); }},
    {"DFT", fourierTransform},
    {"HammingWindow", hammingWindow},
    {"HannWindow", [](Node &node) { return cosineWindow(node, 0.5, 0.5); }},
    {"MelWeightMatrix", melWeights},
    {"STFT", shortTimeTransform},
};

} // namespace
} // namespace pliant::importer
