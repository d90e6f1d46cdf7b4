#include "compiler/ir/Quantized.h"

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

std::vector<Target> targetsFor(mlir::ModuleOp module, std::span<const std::string> names) {
  mlir::WalkResult search = module.walk([](Operation *op) {
    auto matmul = dyn_cast<graph::MatmulOp>(op);
    return isByteProduct(op) || (matmul && matmul.getRounding()) ? mlir::WalkResult::interrupt()
                                                                 : mlir::WalkResult::advance();
  });
  return findTargets(names, search.wasInterrupted() ? Needs::Bytes : Needs::Floats);
}

} // namespace pliant
