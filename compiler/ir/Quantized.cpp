#include "compiler/ir/Quantized.h"

#include "compiler/ir/Halves.h"

namespace pliant {

bool isByteProduct(Operation *op) {
  return llvm::isa_and_present<graph::MatmulOp, graph::ConvOp>(op) &&
         elementOf(op->getOperand(0)).isUnsignedInteger(8) && elementOf(op->getOperand(1)).isSignlessInteger(8) &&
         elementOf(op->getResult(0)).isSignlessInteger(32);
}

Coding::Coding(graph::UnpackOp op)
    : lines(shapeOf(op.getCodes()).end()[-3].constant().value()),
      blocks(shapeOf(op.getScales()).end()[-2].constant().value()) {
  int64_t rows = shapeOf(op).end()[-2].constant().value();
  bits = 32 * lines / rows;
  block = rows / blocks;
}

Needs needsOf(Operation *root) {
  Needs needs;
  root->walk([&](Operation *op) {
    auto matmul = dyn_cast<graph::MatmulOp>(op);
    needs.bytes |= isByteProduct(op) || (matmul && matmul.getRounding());
    needs.halves |= storedTypeOf(op) && mayRound(op);
  });
  return needs;
}

std::vector<Target> targetsFor(mlir::ModuleOp module, std::span<const std::string> names) {
  return findTargets(names, needsOf(module));
}

} // namespace pliant
