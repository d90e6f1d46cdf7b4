#include "compiler/backend/cpu/emit/Codes.h"

#include "compiler/ir/Encoding.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace pliant::cpu {
namespace {

namespace LLVM = mlir::LLVM;
using formula::Lanes;

Value vectorOf(mlir::ImplicitLocOpBuilder &b, ArrayRef<float> numbers) {
  auto type = mlir::VectorType::get(std::ssize(numbers), b.getF32Type());
  return mlir::arith::ConstantOp::create(b, mlir::DenseElementsAttr::get(type, numbers));
}

/// x86 permutes a register by the lowest bits of each lane of another, and ignores their other bits.
Lanes permute(StringRef intrinsic, ArrayRef<float> table, Lanes indices) {
  mlir::ImplicitLocOpBuilder &b = *indices.builder;
  Value entries = vectorOf(b, table);
  return {&b, LLVM::CallIntrinsicOp::create(b, entries.getType(), b.getStringAttr(intrinsic),
                                            ValueRange{entries, indices.value})
                  ->getResult(0)};
}

Lanes lookUp(const Target &target, ArrayRef<float> levels, Lanes words) {
  mlir::ImplicitLocOpBuilder &b = *words.builder;
  auto vector = dyn_cast<mlir::VectorType>(words.value.getType());
  int64_t lanes = vector ? vector.getNumElements() : 1;
  if (lanes == kLevels && target.has("avx512bw"))
    return permute("llvm.x86.avx512.permvar.sf.512", levels, words);
  if (lanes == kLevels / 2 && target.has("avx2"))
    return formula::select((words << 28) < 0, permute("llvm.x86.avx2.permps", levels.drop_front(lanes), words),
                           permute("llvm.x86.avx2.permps", levels.take_front(lanes), words));
  Value table = vectorOf(b, levels), codes = (words & (kLevels - 1)).value;
  if (!vector)
    return {&b, LLVM::ExtractElementOp::create(b, table, codes)};
  Value values = vectorOf(b, SmallVector<float>(lanes));
  for (int64_t lane = 0; lane < lanes; ++lane) {
    Value number = mlir::arith::ConstantIntOp::create(b, lane, 32);
    Value entry = LLVM::ExtractElementOp::create(b, table, LLVM::ExtractElementOp::create(b, codes, number));
    values = LLVM::InsertElementOp::create(b, values, entry, number);
  }
  return {&b, values};
}

} // namespace

Lanes valueOfCode(const Kernel &kernel, graph::UnpackOp op, Lanes words) {
  if (mlir::DenseF32ArrayAttr levels = op.getEncoding().getLevels())
    return lookUp(kernel.target, levels, words);
  return (words & ((1 << op.getEncoding().getBits()) - 1)).convert<mlir::arith::SIToFPOp>(words.builder->getF32Type());
}

} // namespace pliant::cpu
