#include "compiler/backend/cpu/dot/Dot.h"

#include "compiler/backend/cpu/dot/Assembly.h"
#include "compiler/backend/cpu/emit/Arithmetic.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace pliant::cpu {
namespace {

namespace LLVM = mlir::LLVM;
using formula::Lanes;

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

Lanes addVnniShorts(Lanes a, Lanes c, Lanes sums) {
  return callIntrinsic("x86.avx512.vpdpwssd." + std::to_string(bitsOf(sums)), sums.value.getType(),
                       {sums, shortsOf(a), shortsOf(c)});
}

/// Without VNNI, bytes of any size are widened first: the even ones, and the odd.
Lanes addWidenedBytes(Lanes u, Lanes s, Lanes sums) {
  Lanes shorts = shortsOf(u), low = shorts & 255;
  Lanes even = multiplyShorts(low, shortsOf(widenBytes(s, 0))), high = shorts >> 8;
  return sums + (even + multiplyShorts(high, shortsOf(widenBytes(s, 1))));
}

/// Left to itself, LLVM moves the additions away from their products, and spills a tile's sums to make room.
Lanes addShorts(Lanes a, Lanes c, Lanes sums) {
  Assembly code(*a.builder);
  std::string total = code.updated(sums.value), product = code.fresh(sums.value.getType());
  code.add("vpmaddwd", {code.input(a.value), code.input(c.value), product});
  code.add("vpaddd", {product, total, total});
  return {a.builder, code.finish()[0]};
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

/// Of codes of 4 bits times bytes, so many pairs fit in 16 bits.
constexpr int64_t kCodeSteps = INT16_MAX / (2 * 15 * 128);

// Name, feature and lanes, formats, code, time, spare registers, steps in a trip, code for trips, and short steps.
constexpr Dot kAvx512Vnni{"avx512_vnni", {"avx512vnni", {4, 16}}, U8, I8, addVnni, 2, 0, 2};
constexpr Dot kAvx512Small{
    "avx512_small_bytes", {"avx512bw", {16, 16}}, U4, I8, addSmallBytes, 3, 2, 1, nullptr, kCodeSteps};
constexpr Dot kAvx512Bytes{"avx512_bytes", {"avx512bw", {16, 16}}, U8, I8, addWidenedBytes, 10, 5};
constexpr Dot kAvx512VnniShorts{"avx512_vnni_shorts", {"avx512vnni", {4, 16}}, I16, I16, addVnniShorts, 2, 2};
constexpr Dot kAvx512Shorts{"avx512_shorts", {"avx512bw", {16, 16}}, I16, I16, addShorts, 4, 3};
constexpr Dot kAvxVnniShorts{"avx_vnni_shorts", {"avxvnni", {4, 8}}, I16, I16, addVnniShorts, 2, 2};
constexpr Dot kAvxVnni{"avx_vnni", {"avxvnni", {4, 8}}, U8, I8, addVnni, 2, 0, 2};
constexpr Dot kAvx2Small{"avx2_small_bytes", {"avx2", {8, 8}}, U4, I8, addSmallBytes, 3, 2, 1, nullptr, kCodeSteps};
constexpr Dot kAvx2Shorts{"avx2_shorts", {"avx2", {8, 8}}, I16, I16, addShorts, 3, 3};
constexpr Dot kAvx2Bytes{"avx2_bytes", {"avx2", {8, 8}}, U8, I8, addWidenedBytes, 10, 5};
constexpr Dot kArmSmall{"sdot_small_bytes", {"dotprod", {4, 4}}, U4, I8, addSigned, 2, 2};
constexpr Dot kArmBytes{"sdot", {"dotprod", {4, 4}}, U8, I8, addShifted, 2, 5, 2};
constexpr Dot kAnyBytes{"bytes", {}, U8, I8, addEachByte, 32, 5};
constexpr Dot kAvx512Halves{"avx512_bf16", {"avx512bf16", {8, 16}}, BF16, BF16, addHalves};
constexpr Dot kAnyHalves{"bf16", {}, BF16, BF16, addEachHalf, 10};

} // namespace

extern const Dot kI8mm, kAmxBytes, kAmxHalves;
extern const std::array<Dot, 3> kAvx512Bounded, kAvx2Bounded;
const Dot kMultiplyAdd{"multiply_add", {}, Own, Own, addOwn};

ArrayRef<const Dot *> allDots() {
  // clang-format off
  static const std::array kAll{
      &kAmxBytes, &kAvx512Vnni, &kAvx512Small, &kAvx512Bounded[0], &kAvx512Bounded[1], &kAvx512Bounded[2],
      &kAvx512Bytes, &kAvx512VnniShorts, &kAvx512Shorts,
      &kAvxVnni, &kAvx2Small, &kAvx2Bounded[0], &kAvx2Bounded[1], &kAvx2Bounded[2],
      &kAvxVnniShorts, &kAvx2Shorts, &kAvx2Bytes,
      &kI8mm, &kArmSmall, &kArmBytes, &kAnyBytes,
      &kAmxHalves, &kAvx512Halves, &kMultiplyAdd, &kAnyHalves};
  // clang-format on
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
