#include "compiler/backend/cpu/dot/Dot.h"

#include "compiler/backend/cpu/emit/Arithmetic.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace pliant::cpu {
namespace {

namespace LLVM = mlir::LLVM;
using formula::Lanes;

Lanes shortsOf(Lanes words) { return regroup(words, words.builder->getI16Type()); }
Lanes shiftSigned(Lanes x, unsigned count) { return x.apply<mlir::arith::ShRSIOp>(x.constant(count)); }

Lanes addOwn(Lanes a, Lanes x, Lanes sums) {
  if (sums.element().isFloat())
    return fma(a, x, sums);
  Value product = emitCombine(*a.builder, graph::Combiner::Product, sums.element(), {a.value, x.value});
  return {a.builder, emitCombine(*a.builder, graph::Combiner::Sum, sums.element(), {sums.value, product})};
}

Lanes addVnni(Lanes u, Lanes s, Lanes sums) {
  return callIntrinsic("x86.avx512.vpdpbusd." + std::to_string(bitsOf(sums)), sums.value.getType(),
                       {sums, bytesOf(u), bytesOf(s)});
}

Lanes pmaddwd(Lanes a, Lanes c, Type words) {
  return callIntrinsic(bitsOf(a) == 512 ? "x86.avx512.pmaddw.d.512" : "x86.avx2.pmadd.wd", words, {a, c});
}

/// x86 adds the products of two pairs of bytes in 16 bits, which saturates unless they are small.
Lanes addSmallBytes(Lanes u, Lanes s, Lanes sums) {
  Lanes shorts = shortsOf(u);
  Lanes pairs = callIntrinsic(bitsOf(u) == 512 ? "x86.avx512.pmaddubs.w.512" : "x86.avx2.pmadd.ub.sw",
                              shorts.value.getType(), {bytesOf(u), bytesOf(s)});
  return sums + pmaddwd(pairs, shorts.constant(1), sums.value.getType());
}

/// Larger ones are widened first: the even bytes, and the odd.
Lanes addWidenedBytes(Lanes u, Lanes s, Lanes sums) {
  Lanes shorts = shortsOf(u), low = shorts & 255;
  Lanes even = pmaddwd(low, shortsOf(widenBytes(s, 0)), sums.value.getType()), high = shorts >> 8;
  return sums + (even + pmaddwd(high, shortsOf(widenBytes(s, 1)), sums.value.getType()));
}

/// Left to itself, LLVM moves the additions away from their products, and spills a tile's sums to make room.
Lanes addShorts(Lanes a, Lanes c, Lanes sums) {
  mlir::ImplicitLocOpBuilder &b = *a.builder;
  auto both = LLVM::InlineAsmOp::create(
      b, LLVM::LLVMStructType::getLiteral(b.getContext(), {sums.value.getType(), sums.value.getType()}),
      ValueRange{sums.value, a.value, c.value}, "vpmaddwd $3, $4, $1\nvpaddd $1, $0, $0", "=x,=x,0,x,x", false, false,
      LLVM::TailCallKind::None, LLVM::AsmDialectAttr(), mlir::ArrayAttr());
  return {&b, LLVM::ExtractValueOp::create(b, both.getRes(), ArrayRef<int64_t>{0})};
}

Lanes addSigned(Lanes a, Lanes s, Lanes sums) {
  return callIntrinsic("aarch64.neon.sdot", sums.value.getType(), {sums, bytesOf(a), bytesOf(s)});
}

/// Arm multiplies bytes of one sign. Taking 128 from each of `u` takes 128 times each of `s` from the sum.
Lanes addShifted(Lanes u, Lanes s, Lanes sums) {
  Lanes bytes = bytesOf(u), lowest = bytes.constant(INT8_MIN),
        corrected = sums - addSigned(lowest, s, sums.constant(0));
  return addSigned(bytes ^ lowest, s, corrected);
}

Lanes addEachByte(Lanes u, Lanes s, Lanes sums) {
  for (unsigned shift = 0; shift < 32; shift += 8)
    sums = sums + ((u >> shift) & 255) * shiftSigned(s << (24 - shift), 24);
  return sums;
}

/// Subnormals count as 0.
Lanes addHalves(Lanes a, Lanes c, Lanes sums) {
  Type half = a.builder->getBF16Type();
  return callIntrinsic("x86.avx512bf16.dpbf16ps." + std::to_string(bitsOf(sums)), sums.value.getType(),
                       {sums, regroup(a, half), regroup(c, half)});
}

/// In that instruction's own order.
Lanes addEachHalf(Lanes a, Lanes c, Lanes sums) {
  for (int64_t member : {1, 0})
    sums = fma(widenHalf(a, member), widenHalf(c, member), sums);
  return sums;
}

using enum Format;

// Name, feature and lanes, formats, code, time, spare registers, and steps in a trip.
constexpr Dot kAvx512Vnni{"avx512_vnni", {"avx512vnni", {4, 16}}, U8, I8, addVnni, 2, 0, 2};
constexpr Dot kAvx512Small{"avx512_small_bytes", {"avx512bw", {16, 16}}, U7, I8, addSmallBytes, 4, 2};
constexpr Dot kAvx512Bytes{"avx512_bytes", {"avx512bw", {16, 16}}, U8, I8, addWidenedBytes, 10, 5};
constexpr Dot kAvxVnni{"avx_vnni", {"avxvnni", {4, 8}}, U8, I8, addVnni, 2, 0, 2};
constexpr Dot kAvx2Small{"avx2_small_bytes", {"avx2", {8, 8}}, U7, I8, addSmallBytes, 4, 2};
constexpr Dot kAvx2Shorts{"avx2_shorts", {"avx2", {8, 8}}, I16, I16, addShorts, 3, 3};
constexpr Dot kAvx2Bytes{"avx2_bytes", {"avx2", {8, 8}}, U8, I8, addWidenedBytes, 10, 5};
constexpr Dot kArmSmall{"sdot_small_bytes", {"dotprod", {4, 4}}, U7, I8, addSigned, 2, 2};
constexpr Dot kArmBytes{"sdot", {"dotprod", {4, 4}}, U8, I8, addShifted, 2, 5, 2};
constexpr Dot kAnyBytes{"bytes", {}, U8, I8, addEachByte, 32, 5};
constexpr Dot kAvx512Halves{"avx512_bf16", {"avx512bf16", {8, 16}}, BF16, BF16, addHalves};
constexpr Dot kAnyHalves{"bf16", {}, BF16, BF16, addEachHalf, 10};

} // namespace

extern const Dot kI8mm;
const Dot kMultiplyAdd{"multiply_add", {}, Own, Own, addOwn};

ArrayRef<const Dot *> allDots() {
  static constexpr std::array kAll{&kAvx512Vnni, &kAvx512Small,  &kAvx512Bytes, &kAvxVnni,  &kAvx2Small,
                                   &kAvx2Shorts, &kAvx2Bytes,    &kI8mm,        &kArmSmall, &kArmBytes,
                                   &kAnyBytes,   &kAvx512Halves, &kMultiplyAdd, &kAnyHalves};
  return kAll;
}

Lanes callIntrinsic(const std::string &name, Type result, ArrayRef<Lanes> operands) {
  mlir::ImplicitLocOpBuilder &b = *operands[0].builder;
  auto values = llvm::map_to_vector(operands, [](Lanes each) { return each.value; });
  return {&b, LLVM::CallIntrinsicOp::create(b, result, b.getStringAttr("llvm." + name), values)->getResult(0)};
}

int64_t bitsOf(Lanes vector) {
  return cast<mlir::VectorType>(vector.value.getType()).getNumElements() * vector.width();
}

Lanes regroup(Lanes lanes, Type element) {
  Type type = mlir::VectorType::get(bitsOf(lanes) / element.getIntOrFloatBitWidth(), element);
  return {lanes.builder, lanes.builder->createOrFold<LLVM::BitcastOp>(type, lanes.value)};
}

Lanes widenHalf(Lanes words, int64_t member) {
  return (member == 0 ? words << 16 : words & -(1 << 16)).convert<mlir::arith::BitcastOp>(words.builder->getF32Type());
}

Lanes widenBytes(Lanes words, int64_t member) {
  return regroup(shiftSigned(member == 0 ? shortsOf(words) << 8 : shortsOf(words), 8), words.element());
}

} // namespace pliant::cpu
