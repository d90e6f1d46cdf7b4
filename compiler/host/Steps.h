#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/JSON.h"

namespace pliant {

/// How data flows through the host program, for `pliant explain`: its `buffers`, weights aside, and its `steps`, which
/// are the launches, copies and engine calls in order.
llvm::json::Object describeSteps(mlir::func::FuncOp main);

} // namespace pliant
