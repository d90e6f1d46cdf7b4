#include "compiler/ir/Ranks.h"

#include "runtime/format/KernelAbi.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace pliant {

Shape reportedShape(host::OutputOp output) {
  Shape shape(shapeOf(output));
  auto main = output->getParentOfType<mlir::func::FuncOp>();
  if (auto rank = main.getResultAttrOfType<graph::DimsAttr>(output.getNumber(), kPortRankAttr))
    for (auto [axis, size] : llvm::enumerate(shape)) {
      Dim isDropped = min(max(static_cast<int64_t>(shape.size() - axis) - rank.getDims()[0], 0), 1);
      size = size + isDropped * (PLIANT_NO_AXIS - 1);
    }
  return shape;
}

} // namespace pliant
