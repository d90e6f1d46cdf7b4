// Constants, conversions and elementwise functions. Where StableHLO leaves a result open, it is XLA's.
#include "compiler/analysis/Splat.h"
#include "compiler/import/Overflow.h"
#include "compiler/import/stablehlo/Op.h"
#include "compiler/ir/Attributes.h"

#include <numbers>

namespace pliant::importer::hlo {
namespace {

bool isBoolean(Tensor x) { return x.element().isInteger(1); }
int64_t widthOf(Tensor x) { return x.element().getIntOrFloatBitWidth(); }
Tensor asInteger(Tensor x, bool isSigned) {
  return x.bitcast(isSigned ? x.emitter().getIntegerType(widthOf(x)) : x.emitter().getIntegerType(widthOf(x), false));
}
Tensor hasSignBit(Tensor x) { return less(asInteger(x, true), 0); }
Tensor withSignOf(Tensor size, Tensor x) { return where(hasSignBit(x), -size, size); }

/// An operand with the first one's shape: StableHLO never broadcasts, so equal sizes that are spelled apart are
/// checked.
Tensor alike(Op &op, size_t number, size_t first = 0) {
  Tensor x = op.input(number);
  return op.frame.isLifted || x.rank() == 0 ? x : x.conform(op.input(first).shape(), "an operand");
}

Tensor constant(Op &op) {
  DataType type = op.resultElement();
  Shape shape = op.resultShape();
  if (op.find(kFileOffsetAttr))
    return op.frame.program.storage.constant(
        op.emitter(),
        {.dataType = static_cast<int32_t>(type),
         .shape = op.resultType().getShape().vec(),
         .data = FileSpan{op.frame.program.weightsFile, static_cast<uint64_t>(op.integer(kFileOffsetAttr))},
         .isRaw = true});
  auto dense = llvm::dyn_cast_if_present<mlir::DenseElementsAttr>(op.find("value"));
  if (dense && type == DataType::Bool && dense.getType() == op.resultType().clone(op.emitter().getI8Type()))
    dense = dense.mapValues(op.emitter().getI1Type(),
                            [](const llvm::APInt &byte) { return llvm::APInt(1, !byte.isZero()); });
  if (!dense || dense.getType() != op.resultType())
    refuse("needs dense elements of its own type");
  if (dense.isSplat() && !dense.empty())
    dense = dense.resizeSplat(dense.getType().clone(ArrayRef<int64_t>()));
  Type storage = storageOf(op.emitter(), type);
  auto widened = [&](const llvm::APInt &bits) { return bits.zext(storage.getIntOrFloatBitWidth()); };
  if (dense.getElementType() != storage && bitsOf(type) >= 8)
    dense = dense.bitcast(storage);
  else if (dense.getElementType() != storage && dense.getElementType().isFloat())
    dense = dense.mapValues(storage, [&](const llvm::APFloat &x) { return widened(x.bitcastToAPInt()); });
  else if (dense.getElementType() != storage)
    dense = dense.mapValues(storage, widened);
  return decode({op.emitter(), op.emitter().constant(dense)}, type).expand(shape).labelled(type);
}

template <Function F>
Tensor unary(Op &op) {
  return map(F, {op.input(0)});
}

template <Function F, Function OnBooleans = F>
Tensor binary(Op &op) {
  return map(isBoolean(op.input(0)) ? OnBooleans : F, {op.input(0), alike(op, 1)});
}

/// JAX takes the maximum of minus infinity and each row's maximum, which would hide that it is a softmax.
Tensor greatest(Op &op) {
  return floatSplatOf(op.input(0).value()) == -kInfinity && !op.frame.isLifted
             ? alike(op, 1, 1)
             : binary<Function::Max, Function::Or>(op);
}

template <Function F>
Tensor divide(Op &op) {
  Tensor x = op.input(0), y = alike(op, 1), result = map(F, {x, y});
  return x.element().isFloat() ? result : where(equal(y, 0), F == Function::Div ? Operand(-1) : Operand(x), result);
}

template <bool KeepsSign>
Tensor shiftRight(Op &op) {
  Tensor x = op.input(0).expectIntegers();
  if (isNarrow(x.dataType()))
    refuse("Pliant does not shift ", nameOf(x.dataType()));
  return (asInteger(x, KeepsSign) >> asInteger(alike(op, 1), KeepsSign)).bitcast(x.element());
}

Tensor compare(Op &op) {
  Tensor x = op.input(0), y = alike(op, 1);
  if (op.word("compare_type") == "TOTALORDER") {
    x = inTotalOrder(x);
    y = inTotalOrder(y);
  } else if (isBoolean(x)) {
    x = x.cast(op.emitter().getI8Type());
    y = y.cast(x.element());
  }
  StringRef direction = op.word("comparison_direction");
  if (direction == "EQ" || direction == "NE") {
    Tensor same = compareInOwnType(Function::Equal, x, y);
    return direction == "EQ" ? same : !same;
  }
  if (direction == "GT" || direction == "GE")
    std::swap(x, y);
  else if (direction != "LT" && direction != "LE")
    refuse("has the unknown direction '", direction, "'");
  return compareInOwnType(direction.ends_with("T") ? Function::Less : Function::LessEqual, x, y);
}

Tensor clamped(Op &op) {
  Tensor least = alike(op, 0, 1), x = op.input(1), most = alike(op, 2, 1);
  return isBoolean(x) ? (x | least) & most : clamp(x, least, most);
}

Tensor roundAway(Op &op) {
  Tensor x = op.input(0), whole = floor(abs(x));
  return withSignOf(where(lessEqual(0.5, abs(x) - whole), whole + 1, whole), x);
}

/// A third is inexact, and one step of Newton's method makes up for it.
Tensor cubeRoot(Op &op) {
  Tensor size = abs(op.input(0)), rough = pow(size, 1.0 / 3), better = rough + (size / (rough * rough) - rough) / 3;
  return withSignOf(where(isNan(better), rough, better), op.input(0));
}

Tensor arctangent(Op &op) {
  Tensor y = op.input(0).expectFloats(), x = alike(op, 1), scale = maximum(abs(x), abs(y));
  auto unit = [&](Tensor each) { return where(equal(abs(each), kInfinity), 1, abs(each) / scale); };
  Tensor acute = where(equal(scale, 0), 0, angle(unit(y), unit(x)));
  return withSignOf(where(hasSignBit(x), std::numbers::pi - acute, acute), y);
}

/// The bits of an integer, with zeros above those of a narrow one.
Tensor ownBits(Tensor x) { return asInteger(encode(x.expectIntegers()), false); }

/// Adds neighbouring fields of bits, twice as wide at each step.
Tensor populationCount(Tensor x) {
  for (int64_t field = 1; field < widthOf(x); field *= 2) {
    uint64_t pattern = llvm::maxUIntN(widthOf(x)) / ((uint64_t{1} << field) + 1);
    Tensor mask = scalarOf(x.emitter(), static_cast<int64_t>(pattern), x.element());
    x = (x & mask) + ((x >> Dim(field)) & mask);
  }
  return x;
}

Tensor leadingZeros(Op &op) {
  Tensor x = ownBits(op.input(0));
  for (int64_t shift = 1; shift < widthOf(x); shift *= 2)
    x = x | (x >> Dim(shift));
  return (Dim(bitsOf(op.input(0).dataType())) - populationCount(x)).bitcast(op.input(0).element());
}

Tensor reducePrecision(Op &op) {
  Tensor x = op.input(0).expectFloats(), y = x;
  int64_t exponent = op.integer("exponent_bits"), fraction = op.integer("mantissa_bits");
  if (exponent < 1 || fraction < 0)
    refuse("needs at least one bit of exponent");
  auto own = cast<mlir::FloatType>(op.resultType().getElementType());
  if (int64_t spare = (x.element().isF32() ? 23 : 52) - fraction; spare > 0) {
    Tensor bits = asInteger(x, false), one = bits.scalarLike(1);
    bits = bits + ((one << Dim(spare - 1)) - 1) + ((bits >> Dim(spare)) & 1);
    y = (bits >> Dim(spare) << Dim(spare)).bitcast(x.element());
  }
  if (exponent < own.getWidth() - own.getFPMantissaWidth()) {
    int bias = (1 << (exponent - 1)) - 1;
    y = where(lessEqual(std::ldexp(1, bias + 1), abs(y)), y * kInfinity,
              where(less(abs(y), std::ldexp(1, 1 - bias)), y * 0, y));
  }
  return where(isNan(x), x, y);
}

/// A wider element takes the place of the last axis, and a narrower one adds it.
Tensor bitcastConvert(Op &op) {
  DataType to = op.resultElement();
  Tensor x = op.input(0);
  if (x.dataType() == to)
    return x;
  if (isBoolean(x) || to == DataType::Bool)
    refuse("Pliant does not take the bits of booleans");
  int64_t from = bitsOf(x.dataType()), width = bitsOf(to);
  Type storage = storageOf(op.emitter(), to),
       word = op.emitter().getIntegerType(storage.getIntOrFloatBitWidth(), false);
  Tensor bits = asInteger(encode(x), false);
  if (from != width && op.frame.isLifted)
    refuse("Pliant does not change widths inside this region");
  if (from > width)
    bits = unpackBits(bits.unsqueeze(-1), width, from / width).cast(word);
  else if (from < width)
    bits = (bits.conformAxis(-1, width / from, "its operand").cast(word)
            << (arange(op.emitter(), width / from, word) * Dim(from)))
               .sum(-1)
               .squeeze(-1);
  return decode(bits.bitcast(storage), to);
}

template <Tensor (*F)(Tensor)>
Tensor ofFloats(Op &op) {
  return F(op.input(0).expectFloats());
}

} // namespace

Tensor inTotalOrder(Tensor x) {
  if (!x.element().isFloat())
    return x;
  Tensor bits = asInteger(x, true);
  return bits ^ (asInteger(bits >> Dim(widthOf(x) - 1), false) >> 1).bitcast(bits.element());
}

Rules elementwiseRules() {
  Rules rules{
      {"abs", unary<Function::Abs>},
      {"add", binary<Function::Add, Function::Or>},
      {"and", binary<Function::And>},
      {"atan2", arctangent},
      {"bitcast_convert", bitcastConvert},
      {"cbrt", cubeRoot},
      {"ceil", unary<Function::Ceil>},
      {"clamp", clamped},
      {"compare", compare},
      {"constant", constant},
      {"convert", [](Op &op) { return convert(op.input(0), op.resultElement()); }},
      {"cosine", unary<Function::Cos>},
      {"count_leading_zeros", leadingZeros},
      {"custom_call @mhlo.erf", unary<Function::Erf>},
      {"chlo.erf", unary<Function::Erf>},
      {"divide", divide<Function::Div>},
      {"exponential", unary<Function::Exp>},
      {"exponential_minus_one", ofFloats<expm1>},
      {"floor", unary<Function::Floor>},
      {"is_finite",
       [](Op &op) { return compareInOwnType(Function::Less, abs(op.input(0).expectFloats()), kInfinity); }},
      {"log", unary<Function::Log>},
      {"log_plus_one", ofFloats<log1p>},
      {"logistic", ofFloats<sigmoid>},
      {"maximum", greatest},
      {"minimum", binary<Function::Min, Function::And>},
      {"multiply", binary<Function::Mul, Function::And>},
      {"negate", unary<Function::Neg>},
      {"not", [](Op &op) { return isBoolean(op.input(0)) ? !op.input(0) : op.input(0) ^ -1; }},
      {"or", binary<Function::Or>},
      {"popcnt", [](Op &op) { return populationCount(ownBits(op.input(0))).bitcast(op.input(0).element()); }},
      {"power", binary<Function::Pow>},
      {"reduce_precision", reducePrecision},
      {"remainder", divide<Function::Rem>},
      {"round_nearest_afz", roundAway},
      {"round_nearest_even", unary<Function::Round>},
      {"rsqrt", [](Op &op) { return 1 / sqrt(op.input(0)); }},
      {"select", [](Op &op) { return where(alike(op, 0, 1), op.input(1), alike(op, 2, 1)); }},
      {"shift_left", binary<Function::ShiftLeft>},
      {"shift_right_arithmetic", shiftRight<true>},
      {"shift_right_logical", shiftRight<false>},
      {"sign", [](Op &op) { return sign(op.input(0)); }},
      {"sine", unary<Function::Sin>},
      {"sqrt", unary<Function::Sqrt>},
      {"subtract", binary<Function::Sub>},
      {"tan", [](Op &op) { return sin(op.input(0)) / cos(op.input(0)); }},
      {"tanh", unary<Function::Tanh>},
      {"xor", binary<Function::Xor>},
  };
  for (Rule &rule : rules)
    rule.isElementwise = true;
  return rules;
}

} // namespace pliant::importer::hlo
