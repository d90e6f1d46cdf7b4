// Calls to cuBLASLt and cuDNN, for a function that is nothing but a matmul or a convolution.
#pragma once

#include "compiler/backend/Generator.h"

namespace pliant::gpu {

struct LibraryCall {
  GeneratorId generator;
  Dim guard;                    ///< At least 0 at the sizes that the library takes.
  SmallVector<int64_t> buffers; ///< The left operand, the right one and the result, by position.
  Shape sizes;                  ///< As DeviceKernel in artifact.fbs lists them.
};

std::optional<LibraryCall> findLibraryCall(mlir::func::FuncOp function);

/// At least 0 where all the function's tensors and paddings are so small that sums of their indices fit 32 bits.
Dim smallnessOf(mlir::func::FuncOp function);

} // namespace pliant::gpu
