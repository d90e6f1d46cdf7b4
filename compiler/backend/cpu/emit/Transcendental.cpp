// The tables of coefficients are minimax fits for the relative error of the whole function. They come from Lawson's
// iteration on 160 Chebyshev nodes, rounding one coefficient at a time, lowest first, and refitting the rest. Other
// polynomials are Taylor series.
#include "compiler/backend/cpu/emit/Transcendental.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <array>
#include <cmath>
#include <numbers>

namespace pliant::cpu::formula {
namespace {

namespace arith = mlir::arith;
namespace math = mlir::math;
using std::numbers::ln2;
using std::numbers::log2e;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kPiLow = 0x1.1a62633145c07p-53; ///< What rounding takes from pi.
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// exp(r) for |r| <= ln(2)/2, to 9.2e-8.
constexpr std::array kExpSingle{1.0, 0.9999997, 0.49999148, 0.16667649, 0.041898157, 0.008289619};
/// (expm1(r) - r)/r^2 on the same interval, to 1.4e-8.
constexpr std::array kExpm1Single{0.49999997, 0.16666543, 0.041667506, 0.008366539, 0.0013864205};
/// -log(erfc(z))/z - 1, on [0, 4] to 5e-9, and on [0, 6] to 7e-17.
constexpr std::array kErfSingle{0.12837917,   0.6366195,     0.10277695,    -0.019150328,  -0.00016484795,
                                0.0016710556, -0.0006348676, 0.00011817238, -9.3121835e-06};
constexpr std::array kErfDouble{
    0.1283791670955125,      0.6366197723676105,      0.10277260330010102,    -0.019128446963740997,
    -0.00020919522406066465, 0.001696210493446763,    -0.0005901466673229813, 2.5954790363257232e-05,
    6.42908916638721e-05,    -2.9324947751435965e-05, 2.7975994250558504e-06, 3.563017820398574e-06,
    -2.428537458695852e-06,  8.529624518556559e-07,   -1.737378033106967e-07, 8.238368778471156e-09,
    7.821327449826352e-09,   -3.161898582990806e-09,  6.825889012823637e-10,  -9.566741496642216e-11,
    8.736783419639248e-12,   -4.763044467463591e-13,  1.181966763280565e-14};

struct Format {
  unsigned fractionBits;
  int bias;
  double ln2Low; ///< What rounding takes from ln(2).

  double leastNormal() const { return std::ldexp(1, 1 - bias); }
  /// From here on all floats are integers; multiplying by it makes any subnormal normal.
  double integral() const { return std::ldexp(1, static_cast<int>(fractionBits)); }
  /// Adding this to a smaller number rounds it to an integer, which then stands in the low bits of the sum.
  double shifter() const { return 1.5 * integral(); }
};
constexpr Format kSingle{23, 127, ln2 - static_cast<float>(ln2)}, kDouble{52, 1023, 0x1.abc9e3b39803fp-56};

bool isSingle(Lanes x) { return x.element().isF32(); }
Format formatOf(Lanes x) { return isSingle(x) ? kSingle : kDouble; }
Lanes widen(Lanes x) { return isSingle(x) ? x.convert<arith::ExtFOp>(x.builder->getF64Type()) : x; }
Lanes narrowLike(Lanes x, Lanes like) { return isSingle(like) ? x.convert<arith::TruncFOp>(like.element()) : x; }
Lanes floatLike(Lanes bits, Lanes like) { return bits.convert<arith::BitcastOp>(like.element()); }
Lanes withSignOf(Lanes x, Lanes sign) { return x.apply<math::CopySignOp>(sign); }

/// The float whose biased exponent is in the low bits of `bits`.
Lanes powerOfTwo(Lanes bits, Lanes like) { return floatLike(bits << formatOf(like).fractionBits, like); }

/// The constant coefficient comes first.
Lanes polynomial(Lanes x, ArrayRef<double> coefficients) {
  Lanes sum = x.constant(coefficients.back());
  for (double coefficient : llvm::reverse(coefficients.drop_back()))
    sum = fma(sum, x, coefficient);
  return sum;
}

/// 1/first!, up to 1/last!.
SmallVector<double> inverseFactorials(int first, int last, int step = 1) {
  SmallVector<double> coefficients;
  for (int n = first; n <= last; n += step) {
    double factorial = 1;
    for (int k = 2; k <= n; ++k)
      factorial *= k;
    coefficients.push_back(1 / factorial);
  }
  return coefficients;
}

/// 2/first, up to 2/last: part of the series of 2*atanh(s) in s^2.
SmallVector<double> atanhCoefficients(int first, int last) {
  SmallVector<double> coefficients;
  for (int n = first; n <= last; n += 2)
    coefficients.push_back(2.0 / n);
  return coefficients;
}

/// exp(x + correction), as 2^n * exp(r). The correction is no larger than x's rounding error.
Lanes exponential(Lanes x, ArrayRef<double> coefficients, std::optional<Lanes> correction = std::nullopt) {
  Format format = formatOf(x);
  // 2^n is applied in two halves, since n can leave the range of exponents. At the lower limit both halves are 0, so
  // that a masked score never meets the slow arithmetic of subnormals.
  x = atLeast(atMost(x, (format.bias + 2) * ln2), -2 * format.bias * ln2);
  double shifter = format.shifter() + 2 * format.bias;
  Lanes shifted = fma(x, log2e, shifter), n = shifted - shifter;
  Lanes r = fma(n, -format.ln2Low, fma(n, -ln2, x));
  Lanes both = shifted.bits(), half = both >> 1;
  return polynomial(correction ? r + *correction : r, coefficients) * powerOfTwo(half, x) * powerOfTwo(both - half, x);
}

/// exp(x) - 1, for |x| < 50. Its error grows with |x|, where neither caller is sensitive to it.
Lanes expm1(Lanes x) {
  double shifter = formatOf(x).shifter() + formatOf(x).bias;
  Lanes shifted = fma(x, log2e, shifter), scale = powerOfTwo(shifted.bits(), x);
  Lanes r = fma(shifted - shifter, -ln2, x);
  Lanes tail = isSingle(x) ? polynomial(r, kExpm1Single) : polynomial(r, inverseFactorials(2, 13));
  return fma(scale, fma(r * r, tail, r), scale - 1);
}

/// 2^exponent * (1 + fraction), where 1 + fraction lies between the square roots of 1/2 and of 2.
struct Decomposed {
  Lanes exponent, fraction;
};

/// Meaningful for a positive, finite x, and finite for any other.
Decomposed decompose(Lanes x) {
  Format format = formatOf(x);
  Lanes subnormal = x < format.leastNormal();
  Lanes bits = (x * select(subnormal, x.constant(format.integral()), 1)).bits();
  Lanes one = x.constant(1).bits();
  Lanes biased = (bits + (one - x.constant(std::numbers::sqrt2 / 2).bits())) >> format.fractionBits;
  // AVX2 cannot convert 64-bit integers, so the exponent is read as the low bits of a float.
  Lanes exponent = floatLike(biased | x.constant(format.integral()).bits(), x) - (format.integral() + format.bias);
  return {exponent - select(subnormal, x.constant(format.fractionBits), 0),
          floatLike(bits - (biased << format.fractionBits) + one, x) - 1};
}

/// log(x) for a positive, finite x. With s = f/(2 + f), log(1 + f) is 2*atanh(s), and 2*s is f - s*f.
Lanes logarithm(Lanes x, int degree) {
  auto [exponent, f] = decompose(x);
  Lanes s = f / (f + 2), square = s * s;
  Lanes rest = s * fma(square, polynomial(square, atanhCoefficients(3, degree)), -f);
  return fma(exponent, ln2, f + fma(exponent, formatOf(x).ln2Low, rest));
}

/// A sum that is never carried out, and so has twice the precision.
struct Pair {
  Lanes high, low;
};

/// `a` is 0, or no smaller than `b`.
Pair add(Pair a, Pair b) {
  Lanes sum = a.high + b.high;
  Lanes error = (b.high - (sum - a.high)) + (a.low + b.low), high = sum + error;
  return {high, error - (high - sum)};
}

Pair multiply(Pair a, Pair b) {
  Lanes high = a.high * b.high;
  return {high, fma(a.high, b.low, fma(a.low, b.high, fma(a.high, b.high, -high)))};
}

/// log(x) to some 65 bits, for a positive, finite f64: pow magnifies its error up to 700 times.
Pair preciseLogarithm(Lanes x) {
  auto constant = [&](double high, double low = 0) { return Pair{x.constant(high), x.constant(low)}; };
  auto [exponent, f] = decompose(x);
  Lanes zero = x.constant(0);
  Pair divisor = add(constant(2), {f, zero});
  Lanes quotient = f / divisor.high;
  Pair s{quotient, fma(-quotient, divisor.low, fma(-quotient, divisor.high, f)) / divisor.high};
  Pair square = multiply(s, s), series{polynomial(square.high, atanhCoefficients(5, 25)), zero};
  series = add(constant(2.0 / 3, 0x1.5555555555555p-55), multiply(square, series));
  series = add(constant(2), multiply(square, series));
  return add(multiply({exponent, zero}, constant(ln2, kDouble.ln2Low)), multiply(s, series));
}

/// x^y, for a positive, finite x and a finite y.
Lanes positivePower(Lanes x, Lanes y) {
  if (isSingle(x))
    return narrowLike(exponential(widen(y) * logarithm(widen(x), 13), inverseFactorials(0, 8)), x);
  Pair product = multiply(preciseLogarithm(x), {y, y.constant(0)});
  return exponential(product.high, inverseFactorials(0, 13), select(abs(product.high) < 1000, product.low, 0));
}

/// x/(2 pi), less whole turns, to about 100 bits. The products of x and each 52 bits of 1/(2 pi) are exact as pairs, so
/// their whole turns can be dropped one by one. It loops only for lanes that are not 0.
Pair fractionOfTurn(Lanes x) {
  constexpr std::array<double, 23> kDigits{
      0x0.28be60db93910p0, 0x0.54a7f09d5f47dp0, 0x0.4d377036d8a56p0, 0x0.64f10e4107f94p0, 0x0.58eaf7aef1586p0,
      0x0.dc91b8e909374p0, 0x0.b801924bba827p0, 0x0.464873f877ac7p0, 0x0.2c4a69cfba208p0, 0x0.d7d4baed1213ap0,
      0x0.671c09ad17df9p0, 0x0.04e64758e60d4p0, 0x0.ce7d272117e2ep0, 0x0.f7e4a0ec7fe25p0, 0x0.fff7816603fbcp0,
      0x0.bc462d6829b47p0, 0x0.db4d9fb3c9f2cp0, 0x0.26dd3d18fd9a7p0, 0x0.97fa8b5d49eebp0, 0x0.1faf97c5ecf41p0,
      0x0.ce7de294a4ba9p0, 0x0.afed7ec47e357p0, 0x0.421580cc11bf1p0};
  constexpr double kNegligible = 0x1p-120;
  mlir::ImplicitLocOpBuilder &b = *x.builder;
  auto fraction = [](Lanes turns) { return turns - turns.apply<math::RoundEvenOp>(); };
  auto step = [&](const State &state) -> State {
    auto type = mlir::VectorType::get(kDigits.size(), x.element());
    Value table = arith::ConstantOp::create(b, mlir::DenseElementsAttr::get(type, ArrayRef(kDigits)));
    Value digit = mlir::LLVM::ExtractElementOp::create(b, table, state[0].value);
    if (isa<mlir::VectorType>(x.value.getType()))
      digit = mlir::vector::BroadcastOp::create(b, x.value.getType(), digit);
    Lanes scaled = state[1], high = state[2], low = state[3], product = scaled * Lanes{&b, digit};
    for (Lanes term : {fraction(product), fraction(fma(scaled, Lanes{&b, digit}, -product))}) {
      Lanes sum = high + term, taken = sum - high;
      low = low + ((high - (sum - taken)) + (term - taken));
      high = fraction(sum);
    }
    scaled = scaled * 0x1p-52;
    return {state[0] + 1, select(abs(scaled) > kNegligible, scaled, 0), high, low};
  };
  State start{{&b, arith::ConstantIntOp::create(b, 0, 32)}, x, x.constant(0), x.constant(0)};
  State end = repeatWhile(start, [](const State &state) { return unequal(state[1], 0); }, step);
  return {end[2], end[3]};
}

/// sin(x + phase*pi), as plus or minus the sine of what is left over from the nearest multiple of pi. All in f64.
Lanes shiftedSine(Lanes x, double phase) {
  constexpr double kLargestPlainAngle = 1e14;
  Lanes r = widen(x), isHuge = (abs(r) > kLargestPlainAngle) & (abs(r) < kInfinity);
  Pair ofHuge = fractionOfTurn(select(isHuge, r, 0));
  Lanes shifted = select(isHuge, fma(ofHuge.high, 2, phase), fma(r, std::numbers::inv_pi, phase)) + kDouble.shifter();
  Lanes turns = shifted - kDouble.shifter() - phase;
  for (double partOfPi : {std::numbers::pi, kPiLow, -0x1.f1976b7ed8fbcp-109})
    r = fma(turns, -partOfPi, r);
  Lanes halfTurns = fma(ofHuge.high, 2, -turns);
  r = select(isHuge, fma(halfTurns, std::numbers::pi, fma(halfTurns, kPiLow, ofHuge.low * (2 * std::numbers::pi))), r);
  Lanes square = r * -r;
  Lanes sine = fma(r * square, polynomial(square, inverseFactorials(3, isSingle(x) ? 13 : 21, 2)), r);
  sine = narrowLike(floatLike(sine.bits() ^ (shifted.bits() << 63), sine), x);
  return isSingle(x) ? sine : atLeast(atMost(sine, 1), -1);
}

} // namespace

Lanes exp(Lanes x) { return isSingle(x) ? exponential(x, kExpSingle) : exponential(x, inverseFactorials(0, 13)); }

Lanes log(Lanes x) {
  Lanes special = select(equal(x, 0), x.constant(-kInfinity), select(x < 0, x.constant(kNan), x));
  return select((x > 0) & (x < kInfinity), logarithm(x, isSingle(x) ? 9 : 21), special);
}

Lanes tanh(Lanes x) {
  Lanes z = atMost(abs(x), isSingle(x) ? 10 : 20), e = expm1(z + z);
  return withSignOf(e / (e + 2), x);
}

Lanes expOfNonPositive(Lanes x) {
  // At the limit the biased exponent is 0, and so is the power.
  x = atLeast(x, -kSingle.bias * ln2);
  double shifter = kSingle.shifter() + kSingle.bias;
  Lanes shifted = fma(x, log2e, shifter);
  return polynomial(fma(shifted - shifter, -ln2, x), kExpSingle) * powerOfTwo(shifted.bits(), x);
}

Lanes erf(Lanes x) {
  // As 1 - exp(log(erfc(z))), one formula is accurate both near 0 and near 1.
  Lanes z = atMost(abs(x), isSingle(x) ? 4 : 6);
  Lanes excess = isSingle(x) ? polynomial(z, kErfSingle) : polynomial(z, kErfDouble);
  return withSignOf(expm1(-fma(z, excess, z)), x);
}

Lanes sin(Lanes x) { return select(equal(x, 0), x, shiftedSine(x, 0)); }
Lanes cos(Lanes x) { return shiftedSine(x, 0.5); }

Lanes pow(Lanes x, Lanes y) {
  Lanes size = abs(x), nan = x.constant(kNan);
  Lanes ordinary = (size > 0) & (size < kInfinity);
  Lanes limit = select((size > 1) ^ (y < 0), x.constant(kInfinity), 0);
  Lanes power = select(ordinary & (abs(y) < kInfinity), positivePower(size, y), limit);
  power = select(equal(size, 1), size, power);

  auto isWhole = [](Lanes number) { return equal(number.apply<math::TruncOp>(), number); };
  Lanes signedPower = select(isWhole(y * 0.5), power, withSignOf(power, x));
  power = select(isWhole(y) & (abs(y) >= 1), signedPower, select(ordinary & (x < 0), nan, power));
  return select(equal(x, 1) | equal(y, 0), x.constant(1), select(isNan(x) | isNan(y), nan, power));
}

Lanes fmod(Lanes x, Lanes y) {
  Format format = formatOf(x);
  Lanes defined = (abs(x) < kInfinity) & (abs(y) > 0);
  Lanes divisor = select(defined, abs(y), 1);
  Lanes normal = divisor * select(divisor < format.leastNormal(), x.constant(format.integral()), 1);
  Lanes fraction = normal.bits() & (format.integral() - 1);

  // Each step divides by the divisor times a power of two, so large that the quotient fits a float. That quotient may
  // be rounded up to the next integer, but the remainder is exact either way.
  auto step = [&](const State &state) -> State {
    Lanes rest = state[0];
    Lanes exponent = atLeast((rest.bits() >> format.fractionBits) - (format.fractionBits - 2), 1);
    Lanes scaled = floatLike((exponent << format.fractionBits) | fraction, x);
    Lanes multiple = select((scaled > divisor) & (scaled <= rest), scaled, divisor);
    Lanes next = fma(-(rest / multiple).apply<math::TruncOp>(), multiple, rest);
    return {select(rest < divisor, rest, select(next < 0, next + multiple, next))};
  };
  Lanes rest =
      repeatWhile({select(defined, abs(x), 0)}, [&](const State &state) { return state[0] >= divisor; }, step)[0];
  return select(defined, withSignOf(rest, x), kNan);
}

} // namespace pliant::cpu::formula
