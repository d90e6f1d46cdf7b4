// Calls to cuBLASLt and cuDNN, for a function that is nothing but a matmul or a convolution.
#pragma once

#include "compiler/ir/Kernels.h"

namespace pliant::gpu {

struct LibraryCall {
  Generator generator;
  Dim guard;                    ///< At least 0 at the sizes that the library takes.
  SmallVector<int64_t> buffers; ///< The left operand, the right one and the result, by position.
  Shape sizes;                  ///< As DeviceKernel in artifact.fbs lists them.
};

std::optional<LibraryCall> findLibraryCall(mlir::func::FuncOp function);

/// cuDNN wants a filter's output channels first. Makes the function take it so, and its callers upload it so.
void reorderFilter(mlir::func::FuncOp function, ArrayRef<mlir::func::CallOp> calls);

/// At least 0 where all the function's tensors and paddings are so small that sums of their indices fit 32 bits.
Dim smallnessOf(mlir::func::FuncOp function);

} // namespace pliant::gpu
