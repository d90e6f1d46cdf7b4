// A kernel that stands for several, such as the steps of an unrolled loop, and what each of its launches tells it.
#pragma once

#include "compiler/ir/Attributes.h"
#include "compiler/ir/Graph.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace pliant {

/// Its kOffsetsAttr, if it has one.
ArrayRef<Dim> offsetsOf(Operation *functionOrLaunch);
/// A Dim of `function`, with the values that `launch` gives its offsets.
Dim atLaunch(Operation *launch, mlir::func::FuncOp function, Dim dim);
/// The node behind each of the function's `faultSites`, for messages.
SmallVector<std::string> faultsAt(Operation *launch, mlir::func::FuncOp function);

} // namespace pliant
