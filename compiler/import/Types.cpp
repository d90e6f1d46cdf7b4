#include "compiler/import/Types.h"

#include "compiler/import/Contents.h"
#include "compiler/import/Model.h"
#include "compiler/ir/Symbols.h"
#include "compiler/rewrite/Encodings.h"

#include <cmath>

namespace pliant::importer {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

enum class Specials : uint8_t {
  Ieee,       ///< The highest exponent means an infinity or a NaN.
  TopIsNan,   ///< All ones, with either sign, is NaN. There are no infinities.
  MinusIsNan, ///< The bits of -0 are NaN. There are no infinities.
  None,
};

struct FloatFormat {
  DataType type;
  int exponentBits, fractionBits, bias;
  Specials specials;
  double highest;

  int signPosition() const { return exponentBits + fractionBits; }
  int64_t signBit() const { return int64_t{1} << signPosition(); }
  int64_t topExponent() const { return signBit() - (int64_t{1} << fractionBits); }
};

constexpr FloatFormat kFloats[] = {
    {DataType::Float16, 5, 10, 15, Specials::Ieee, 65504},
    {DataType::BFloat16, 8, 7, 127, Specials::Ieee, 0x1.FEp127},
    {DataType::Float8E4M3FN, 4, 3, 7, Specials::TopIsNan, 448},
    {DataType::Float8E4M3FNUZ, 4, 3, 8, Specials::MinusIsNan, 240},
    {DataType::Float8E5M2, 5, 2, 15, Specials::Ieee, 57344},
    {DataType::Float8E5M2FNUZ, 5, 2, 16, Specials::MinusIsNan, 57344},
    {DataType::Float6E2M3, 2, 3, 1, Specials::None, 7.5},
    {DataType::Float6E3M2, 3, 2, 3, Specials::None, 28},
    {DataType::Float4E2M1, 2, 1, 1, Specials::None, 6},
};
constexpr int kF32Fraction = 23, kF32Bias = 127;

const FloatFormat *formatOf(DataType type) {
  const FloatFormat *found = std::ranges::find(kFloats, type, &FloatFormat::type);
  return found == std::end(kFloats) ? nullptr : found;
}

bool isNarrowInteger(DataType type) { return isNarrow(type) && nameOf(type).contains("int"); }

Tensor bitsIn(Tensor x) { return x.bitcast(x.emitter().getIntegerType(x.element().getIntOrFloatBitWidth(), false)); }

/// The greatest power of two that is not above the magnitude, or 0 for a subnormal.
Tensor powerBelow(Tensor x) { return (bitsIn(x) & bitsIn(x.scalarLike(kInfinity))).bitcast(x.element()); }

Tensor roundTo(Tensor x, const FloatFormat &format, const Rounding &rounding) {
  Tensor spacing = clamp(powerBelow(x), std::ldexp(1, 1 - format.bias), std::ldexp(1, std::ilogb(format.highest))) *
                   std::ldexp(1, -format.fractionBits);
  Tensor rounded = round(x / spacing) * spacing;
  if (format.specials == Specials::MinusIsNan)
    rounded = where(equal(abs(x), rounding.infinityIsUnordered ? kInfinity : kNan), kNan, rounded + 0.0);
  if (format.specials == Specials::None)
    return where(isNan(x), -0.0, clamp(rounded, -format.highest, format.highest));
  if (rounding.saturates && format.signPosition() == 7)
    return clamp(rounded, -format.highest, format.highest);
  return where(less(format.highest, abs(rounded)), rounded * (format.specials == Specials::Ieee ? kInfinity : kNan),
               rounded);
}

Tensor roundToPowerOfTwo(Tensor x, const Rounding &rounding) {
  constexpr double kLeast = 0x1p-127, kMost = 0x1p127;
  Tensor size = abs(x).toFloat64(), below = powerBelow(size), rounded = below;
  if (rounding.toPowerOfTwo != "down")
    rounded = where(rounding.toPowerOfTwo == "up" ? less(below, size) : lessEqual(1.5 * below, size), 2 * below, below);
  return where(rounding.saturates ? isNan(x) : !(lessEqual(kLeast, size) & lessEqual(size, kMost)), kNan,
               clamp(rounded, kLeast, kMost));
}

/// Null unless it is a float of 16 bits.
Type halfOf(Emitter &emitter, DataType type) {
  return type == DataType::Float16 ? emitter.getF16Type() : type == DataType::BFloat16 ? emitter.getBF16Type() : Type();
}

Tensor decodeFloat(Tensor bits, const FloatFormat &format) {
  Emitter &emitter = bits.emitter();
  if (Type half = halfOf(emitter, format.type))
    return {emitter, decodeFrom(emitter, half, bits.value())};
  Type f32 = emitter.getF32Type();
  Tensor wide = bits.cast(emitter.getIntegerType(32, false));
  Tensor magnitude = wide & Dim(format.signBit() - 1), negative = less(0, wide & Dim(format.signBit()));
  Tensor size =
      (magnitude << Dim(kF32Fraction - format.fractionBits)).bitcast(f32) * std::ldexp(1, kF32Bias - format.bias);
  if (format.specials == Specials::Ieee)
    size = where(equal(magnitude, Dim(format.topExponent())), kInfinity,
                 where(less(Dim(format.topExponent()), magnitude), kNan, size));
  else if (format.specials != Specials::None)
    size = where(format.specials == Specials::TopIsNan ? equal(magnitude, Dim(format.signBit() - 1))
                                                       : equal(wide, Dim(format.signBit())),
                 kNan, size);
  return where(negative, -size, size);
}

Tensor encodeFloat(Tensor x, const FloatFormat &format) {
  if (Type half = halfOf(x.emitter(), format.type))
    return {x.emitter(), narrowTo(x.emitter(), half, x.value())};
  x = roundTo(x, format, {});
  Tensor sign = (bitsIn(x) >> 31) << Dim(format.signPosition());
  Tensor bits =
      bitsIn(scaled(abs(x), std::ldexp(1, format.bias - kF32Bias))) >> Dim(kF32Fraction - format.fractionBits);
  if (format.specials == Specials::MinusIsNan)
    return where(isNan(x), Dim(format.signBit()), bits | sign);
  bits = where(equal(abs(x), kInfinity), Dim(format.topExponent()), bits);
  return where(isNan(x), Dim(format.signBit() - 1), bits) | sign;
}

} // namespace

DataType dataTypeOf(int64_t number, const std::string &owner) {
  if (!std::in_range<uint8_t>(number) || !format::findElementType(static_cast<DataType>(number)))
    refuse(owner, " has the element type ", dataTypeName(number), ", which Pliant does not support");
  return static_cast<DataType>(number);
}

DataType Tensor::dataType() const { return label.value_or(format::findElementType(formatElement(element()))->type); }

bool isNarrow(DataType type) { return type == DataType::Float16 || format::findElementType(type)->kind == 'V'; }

int64_t bitsOf(DataType type) {
  if (const FloatFormat *format = formatOf(type))
    return format->signPosition() + 1;
  return isNarrowInteger(type) ? nameOf(type).back() - '0'
                               : 8 * static_cast<int64_t>(format::findElementType(type)->size);
}

Type carrierOf(Emitter &emitter, DataType type) {
  if (nameOf(type).contains("float"))
    return type == DataType::Float64 ? Type(emitter.getF64Type()) : emitter.getF32Type();
  unsigned width = type == DataType::Bool ? 1 : 8 * format::findElementType(type)->size;
  return nameOf(type).starts_with("u") ? emitter.getIntegerType(width, false) : emitter.getIntegerType(width);
}

Type storageOf(Emitter &emitter, DataType type) {
  return isNarrow(type) ? emitter.getIntegerType(8 * format::findElementType(type)->size, false)
                        : carrierOf(emitter, type);
}

Range valuesOf(Emitter &emitter, DataType type) {
  Range whole = rangeOf(carrierOf(emitter, type));
  int64_t spare = isNarrow(type) ? 8 - bitsOf(type) : 0;
  return {whole.least >> spare, whole.most >> spare};
}

Tensor convert(Tensor x, DataType type, const Rounding &rounding) {
  Emitter &emitter = x.emitter();
  Type carrier = carrierOf(emitter, type);
  if (isNarrowInteger(type)) {
    // ONNX leaves a float that is out of range undefined. Its tests expect 0, which is what ml_dtypes gives.
    Tensor whole = x.cast(carrier), wrapped = decode(whole.cast(storageOf(emitter, type)), type);
    return x.element().isFloat() ? where(equal(whole, wrapped), wrapped, 0).labelled(type) : wrapped;
  }
  if (isNarrow(type)) {
    // A wide integer would be rounded twice on its way through f32.
    x = x.cast(x.element().isF32() || x.element().getIntOrFloatBitWidth() < 32 ? carrier : emitter.getF64Type());
    if (type == DataType::Float16 && x.element().isF32())
      x = x.cast(emitter.getF16Type());
    else if (type == DataType::BFloat16 && x.element().isF32())
      x = decode(encode(x.labelled(type)), type);
    else
      x = type == DataType::Float8E8M0 ? roundToPowerOfTwo(x, rounding) : roundTo(x, *formatOf(type), rounding);
  }
  return x.cast(carrier).labelled(type);
}

Tensor decode(Tensor bits, DataType type) {
  Emitter &emitter = bits.emitter();
  Type carrier = carrierOf(emitter, type);
  if (const FloatFormat *format = formatOf(type))
    return decodeFloat(bits, *format).labelled(type);
  if (type == DataType::Float8E8M0) {
    Tensor power = (bits.toInt32() << kF32Fraction).bitcast(carrier);
    return where(equal(bits, 255), kNan, maximum(power, 0x1p-127)).labelled(type);
  }
  // Later steps ask how weights are stored. For anything else this is plain arithmetic.
  if (isNarrow(type) && dependsOnConstantsAlone(bits.value())) {
    Type code = mlir::IntegerType::get(bits.value().getContext(), bitsOf(type),
                                       cast<mlir::IntegerType>(carrier).getSignedness());
    return Tensor(emitter, decodeFrom(emitter, code, bits.value())).labelled(type);
  }
  Dim spare = 8 - bitsOf(type);
  return (isNarrow(type) ? (bits.bitcast(carrier) << spare) >> spare : bits).labelled(type);
}

Tensor encode(Tensor x) {
  DataType type = x.dataType();
  Type storage = storageOf(x.emitter(), type);
  if (const FloatFormat *format = formatOf(type))
    return encodeFloat(x, *format).cast(storage);
  if (type == DataType::Float8E8M0)
    return (bitsIn(x) >> kF32Fraction).cast(storage);
  return isNarrow(type) ? x.cast(storage) & Dim((1 << bitsOf(type)) - 1) : x;
}

Tensor lowestBits(Tensor x, int64_t width) {
  Emitter &emitter = x.emitter();
  if (x.element().isUnsignedInteger(8) && width < 8)
    return {emitter, decodeFrom(emitter, emitter.getIntegerType(width, false), x.value())};
  return x & Dim(static_cast<int64_t>(llvm::maxUIntN(width)));
}

Tensor unpackBits(Tensor words, int64_t width, Dim count) {
  Emitter &emitter = words.emitter();
  int64_t wordBits = words.element().getIntOrFloatBitWidth();
  Type type = width > wordBits ? emitter.getIntegerType(64, false) : words.element();
  if (wordBits % width == 0) {
    Tensor fields = lowestBits(words.unsqueeze(-1) >> (arange(emitter, wordBits / width, type) * Dim(width)), width);
    return fields.reshape(words.shapeWith(-1, words.size(-1) * (wordBits / width))).slice(-1, 0, count);
  }
  Tensor start = arange(emitter, count) * Dim(width), skipped = start % Dim(wordBits);
  auto word = [&](int64_t next) {
    return words.take(minimum(start / Dim(wordBits) + Dim(next), words.size(-1) - 1), -1).cast(type);
  };
  Tensor fields = word(0) >> skipped.cast(type);
  for (int64_t next = 1; (next - 1) * wordBits + 1 < width; ++next)
    fields = fields | (word(next) << (Dim(next * wordBits) - skipped).cast(type));
  return lowestBits(fields, width);
}

} // namespace pliant::importer
