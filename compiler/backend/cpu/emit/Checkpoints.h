// Lets a timeout or a cancellation stop a kernel midway, however its work is divided into tasks.
//
// A checkpoint takes the work done since the last one, counted in ops, from the thread's `credit` in its
// pliant_kernel_status. When that runs out it asks `must_stop`, and returns from the kernel if so. Loops that are
// provably short get none, which leaves the register tiles of products as they were.
#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace llvm {
class Function;
} // namespace llvm

namespace pliant::cpu {

/// Puts a call in each loop of a kernel that may run long. Structured control flow has no early return, so the calls
/// are only markers until `expandCheckpoints`.
void placeCheckpoints(mlir::func::FuncOp entry);
void expandCheckpoints(llvm::Function &entry);

} // namespace pliant::cpu
