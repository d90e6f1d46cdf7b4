#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace pliant {

/// A function of a `tensorrt.module` as an ONNX model, with its weights inside. Its sizes are computed from the shapes
/// of its inputs and the elements of its host tensors alone, which is what TensorRT needs of a shape tensor.
std::string encodeCluster(mlir::func::FuncOp cluster);

} // namespace pliant
