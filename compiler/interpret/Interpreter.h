// The plain reference meaning of the `graph` dialect. It folds constants, lays out weights, and judges the kernels.
#pragma once

#include "compiler/ir/Graph.h"
#include "compiler/support/Npy.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <memory>
#include <span>

namespace pliant {

/// Immutable, row-major elements. Copies share them.
struct Array {
  Type element;
  SmallVector<int64_t> shape;
  std::shared_ptr<const std::byte> data; ///< Need not be aligned.

  int64_t size() const;
  std::span<const std::byte> bytes() const;
  mlir::DenseElementsAttr toAttribute() const;
  NpyArray toNpy() const;
  /// A narrow type is taken as its bits.
  static Array fromNpy(mlir::MLIRContext *context, NpyArray array);
};

/// Computes a value that depends on no argument and no symbol, from the ops that define it. A weight is read from its
/// file, and kept only while needed. Throws a CompileError if that file has changed, or if an index is out of range.
Array evaluateConstant(Value value);

using CallObserver = llvm::function_ref<void(mlir::func::CallOp, const Array &result)>;

/// Runs a function, calls to outlined functions included. Throws a CompileError if the inputs do not fit, a check
/// fails or an index is out of range.
SmallVector<Array> interpret(mlir::func::FuncOp function, ArrayRef<Array> inputs, CallObserver observe = nullptr);

} // namespace pliant
