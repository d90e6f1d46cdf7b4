#include "compiler/kernel/HalfDot.h"

#include "compiler/kernel/Formula.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace pliant::kernel {
namespace {

using formula::Lanes;
using mlir::LLVM::BitcastOp;

bool hasInstructions(const Kernel &kernel) { return kernel.target.hasHalfDot() && kernel.emit.width >= 8; }

Value call(Emitter &emit, const std::string &name, Type result, ValueRange operands) {
  auto intrinsic = emit.b.getStringAttr("llvm.x86.avx512bf16." + name + "." + std::to_string(32 * emit.width));
  return mlir::LLVM::CallIntrinsicOp::create(emit.b, result, intrinsic, operands)->getResult(0);
}

} // namespace

Value widenHalf(Emitter &emit, Value words, int64_t member) {
  Lanes both{&emit.b, words};
  return (member == 0 ? both << 16 : both & -(1 << 16)).convert<mlir::arith::BitcastOp>(emit.b.getF32Type()).value;
}

Value roundToHalves(Kernel &kernel, Value floats) {
  mlir::ImplicitLocOpBuilder &b = kernel.emit.b;
  Lanes x{&b, floats}, bits = x.bits();
  if (hasInstructions(kernel))
    return BitcastOp::create(b, x.typeWith(b.getI16Type()),
                             call(kernel.emit, "cvtneps2bf16", x.typeWith(b.getBF16Type()), floats));
  constexpr int kBelowHalf = 0x7FFF, kNan = 0x7FC0;
  Lanes rounded = select(equal(x, x), (bits + ((bits >> 16) & 1) + kBelowHalf) >> 16, kNan);
  return rounded.convert<mlir::arith::TruncIOp>(b.getI16Type()).value;
}

Value dotHalves(Kernel &kernel, Value left, Value right, Value total) {
  Emitter &emit = kernel.emit;
  if (hasInstructions(kernel)) {
    Type halves = mlir::VectorType::get(2 * emit.width, emit.b.getBF16Type());
    return call(emit, "dpbf16ps", total.getType(),
                {total, BitcastOp::create(emit.b, halves, left), BitcastOp::create(emit.b, halves, right)});
  }
  // In the instruction's own order.
  for (int64_t member : {1, 0})
    total = mlir::math::FmaOp::create(emit.b, widenHalf(emit, left, member), widenHalf(emit, right, member), total);
  return total;
}

} // namespace pliant::kernel
