#include "compiler/backend/cpu/emit/Narrowing.h"

#include "compiler/analysis/Bytes.h"
#include "compiler/backend/cpu/emit/Formula.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace pliant::cpu {

using formula::Lanes;

Value emitSaturatedCodes(Kernel &kernel, graph::MapOp codes, ArrayRef<Dim> index) {
  constexpr int64_t kLanes = 8;
  Emitter &emit = kernel.emit;
  mlir::ImplicitLocOpBuilder &b = emit.b;
  std::optional<NearestCodes> found = NearestCodes::match(codes);
  if (!found || emit.width != kLanes || !kernel.target.has("avx2") || emit.isUniform(index))
    return {};
  auto call = [&](StringRef name, int64_t lanes, unsigned bits, ValueRange operands) {
    Type result = mlir::VectorType::get(lanes, b.getIntegerType(bits));
    return mlir::LLVM::CallIntrinsicOp::create(b, result, b.getStringAttr("llvm.x86." + name), operands)->getResult(0);
  };
  auto part = [&](Value vector, int64_t first, int64_t count) -> Value {
    return mlir::vector::ShuffleOp::create(b, vector, vector, llvm::to_vector(llvm::seq(first, first + count)));
  };
  // What is too large for an i32 converts to the lowest one, so only the lower limit can be left to saturation.
  bool isUnsigned = elementOf(codes).isUnsignedInteger();
  Lanes x = atMost(Lanes{&b, emit.splat(kernel.element(found->input, index))}, found->most);
  if (found->least + found->zero > (isUnsigned ? 0 : INT8_MIN))
    x = atLeast(x, found->least);
  Value words = call("avx.cvt.ps2dq.256", kLanes, 32, x.value);
  Lanes shorts{&b, call("sse2.packssdw.128", kLanes, 16, {part(words, 0, 4), part(words, 4, 4)})};
  if (found->zero != 0)
    shorts = shorts.apply<mlir::LLVM::SAddSat>(shorts.constant(found->zero));
  return part(call(isUnsigned ? "sse2.packuswb.128" : "sse2.packsswb.128", 2 * kLanes, 8, {shorts.value, shorts.value}),
              0, kLanes);
}

} // namespace pliant::cpu
