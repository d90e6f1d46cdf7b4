#include "compiler/kernel/ByteDot.h"

#include "compiler/kernel/Formula.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace pliant::kernel {
namespace {

using formula::Lanes;

Lanes call(StringRef name, Type result, ArrayRef<Lanes> operands) {
  mlir::ImplicitLocOpBuilder &b = *operands[0].builder;
  auto values = llvm::map_to_vector(operands, [](Lanes each) { return each.value; });
  return {&b, mlir::LLVM::CallIntrinsicOp::create(b, result, b.getStringAttr(name), values)->getResult(0)};
}

/// The same bits in more lanes.
Lanes split(Lanes words, unsigned bits) {
  int64_t count = cast<mlir::VectorType>(words.value.getType()).getNumElements() * 32 / bits;
  Type type = mlir::VectorType::get(count, words.builder->getIntegerType(bits));
  return {words.builder, mlir::LLVM::BitcastOp::create(*words.builder, type, words.value)};
}

Lanes shiftSigned(Lanes x, unsigned count) { return x.apply<mlir::arith::ShRSIOp>(x.constant(count)); }

Lanes signedPair(Lanes words, int64_t member) {
  return shiftSigned(member == 0 ? split(words, 16) << 8 : split(words, 16), 8);
}

/// x86 adds the products of two pairs of bytes in 16 bits, which saturates unless they are small. Larger ones are
/// widened first: the even bytes, and the odd.
Lanes dotInPairs(Lanes u, Lanes s, bool isSmall, bool isWide) {
  auto addPairs = [&](Lanes a, Lanes c) {
    return call(isWide ? "llvm.x86.avx512.pmaddw.d.512" : "llvm.x86.avx2.pmadd.wd", u.value.getType(), {a, c});
  };
  Lanes left = split(u, 16);
  if (!isSmall)
    return addPairs(left & 255, signedPair(s, 0)) + addPairs(left >> 8, signedPair(s, 1));
  return addPairs(call(isWide ? "llvm.x86.avx512.pmaddubs.w.512" : "llvm.x86.avx2.pmadd.ub.sw", left.value.getType(),
                       {split(u, 8), split(s, 8)}),
                  left.constant(1));
}

/// Arm multiplies bytes of one sign. Taking 128 from each of `u` takes 128 times each of `s` from the sum.
Lanes dotSigned(Lanes u, Lanes s, Lanes total, bool isSmall) {
  auto dot = [&](Lanes sum, Lanes left) {
    return call("llvm.aarch64.neon.sdot", sum.value.getType(), {sum, left, split(s, 8)});
  };
  Lanes bytes = split(u, 8), lowest = bytes.constant(INT8_MIN);
  return isSmall ? dot(total, bytes) : dot(total - dot(total.constant(0), lowest), bytes ^ lowest);
}

} // namespace

Value dotBytes(Kernel &kernel, Value u, Value s, Value total, bool isSmall) {
  Lanes left{&kernel.emit.b, u}, right{&kernel.emit.b, s}, sum{&kernel.emit.b, total};
  const Target &target = kernel.target;
  int64_t bits = 32 * kernel.emit.width;
  if (target.has("avx512vnni") && bits >= 128)
    return call("llvm.x86.avx512.vpdpbusd." + std::to_string(bits), total.getType(),
                {sum, split(left, 8), split(right, 8)})
        .value;
  if ((target.has("avx2") && bits == 256) || (target.has("avx512bw") && bits == 512))
    return (sum + dotInPairs(left, right, isSmall, bits == 512)).value;
  if (target.has("dotprod") && bits == 128)
    return dotSigned(left, right, sum, isSmall).value;
  for (unsigned shift = 0; shift < 32; shift += 8)
    sum = sum + ((left >> shift) & 255) * shiftSigned(right << (24 - shift), 24);
  return sum.value;
}

bool multipliesPairs(const Target &target, int64_t width) {
  return target.has("avx2") && !target.has("avx512bw") && width == 8;
}

Value widenSigned(Emitter &emit, Value words, int64_t member) {
  return mlir::LLVM::BitcastOp::create(emit.b, words.getType(), signedPair({&emit.b, words}, member).value);
}

Value widenUnsigned(Emitter &emit, Value words) {
  Lanes bytes = split({&emit.b, words}, 8);
  SmallVector<int64_t> order;
  for (int64_t first = 0; first < 4 * emit.width; first += 4)
    order.append({first, first + 2, first + 1, first + 3});
  bytes.value = mlir::vector::ShuffleOp::create(emit.b, bytes.value, bytes.value, order);
  return mlir::LLVM::BitcastOp::create(emit.b, mlir::VectorType::get(emit.width, emit.b.getI64Type()),
                                       bytes.convert<mlir::arith::ExtUIOp>(emit.b.getI16Type()).value);
}

/// Left to itself, LLVM moves the additions away from their products, and spills a tile's sums to make room.
Value dotPairs(Emitter &emit, Value left, Value right, Value total) {
  namespace LLVM = mlir::LLVM;
  auto both = LLVM::InlineAsmOp::create(
      emit.b, LLVM::LLVMStructType::getLiteral(emit.b.getContext(), {total.getType(), total.getType()}),
      ValueRange{total, left, right}, "vpmaddwd $3, $4, $1\nvpaddd $1, $0, $0", "=x,=x,0,x,x", false, false,
      LLVM::TailCallKind::None, LLVM::AsmDialectAttr(), mlir::ArrayAttr());
  return LLVM::ExtractValueOp::create(emit.b, both.getRes(), ArrayRef<int64_t>{0});
}

} // namespace pliant::kernel
