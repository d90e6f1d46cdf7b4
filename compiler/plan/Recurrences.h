#pragma once

#include "compiler/ir/Source.h"

namespace pliant {

/// Finds the loops that are better run inside one kernel than by the host, and gives that kernel's ops for each. A
/// kernel has one result, so the loop is followed by a concat of those that are read, which their readers now slice.
/// `stored` are the values that are known at compile time.
std::vector<SmallVector<Operation *>> separateRecurrences(mlir::func::FuncOp function,
                                                          const llvm::DenseSet<Value> &stored);

} // namespace pliant
