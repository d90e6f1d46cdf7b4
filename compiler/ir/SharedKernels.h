// A kernel that stands for several, such as the steps of an unrolled loop, and what each of its launches tells it.
#pragma once

#include "compiler/ir/Graph.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace pliant {

/// Dims. On an outlined function: symbols that say only where its slices and inserts start, so that no size depends on
/// them. On each call or launch of it: their values.
inline constexpr llvm::StringLiteral kOffsetsAttr = "plan.offsets";
/// On a call or a launch: an array of the nodes that its faults name, in place of those in the function.
inline constexpr llvm::StringLiteral kFaultsAttr = "plan.faults";
/// On the function: an array of the signatures that the kernels which it replaces would have had.
inline constexpr llvm::StringLiteral kReplacesAttr = "plan.replaces";
/// On a function that has no code of its own: the name of the one whose code it runs, with its own symbols.
inline constexpr llvm::StringLiteral kCodeOfAttr = "pliant.code_of";

/// None if it has no such attribute.
ArrayRef<Dim> offsetsOf(Operation *functionOrLaunch);
/// A Dim of `function`, with the values that `launch` gives its offsets.
Dim atLaunch(Operation *launch, mlir::func::FuncOp function, Dim dim);
/// The node behind each of the function's `faultSites`, for messages.
SmallVector<std::string> faultsAt(Operation *launch, mlir::func::FuncOp function);

} // namespace pliant
