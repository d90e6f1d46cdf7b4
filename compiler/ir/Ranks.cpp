#include "compiler/ir/Ranks.h"

#include "runtime/format/KernelAbi.h"

namespace pliant {

Shape reportedShape(mlir::func::FuncOp main, int64_t result) {
  Shape shape(cast<graph::TensorType>(main.getResultTypes()[result]).getShape());
  if (auto rank = main.getResultAttrOfType<graph::DimsAttr>(result, kPortRankAttr))
    for (auto [axis, size] : llvm::enumerate(shape)) {
      Dim isDropped = min(max(static_cast<int64_t>(shape.size() - axis) - rank.getDims()[0], 0), 1);
      size = size + isDropped * (PLIANT_NO_AXIS - 1);
    }
  return shape;
}

} // namespace pliant
