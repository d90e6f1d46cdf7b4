#pragma once

#include "compiler/ir/Source.h"

namespace pliant {

/// The values that are worked out at compile time and stored in the artifact: those that depend on constants alone,
/// and take little more room than the constants they come from. The ops on the way to them get no other users.
llvm::DenseSet<Value> separateStoredValues(mlir::func::FuncOp function);

} // namespace pliant
