#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/MapVector.h"

#include <map>

namespace pliant {

/// The source nodes at which the bits of one row of a batch may depend on the rest, each with the reason as a
/// clause for people. The batch is the first axis of the inputs, where that has no fixed size.
using BatchDependence = llvm::MapVector<std::string, llvm::StringRef, std::map<std::string, unsigned>>;

/// Of a host program.
BatchDependence findBatchDependence(mlir::ModuleOp module);

} // namespace pliant
