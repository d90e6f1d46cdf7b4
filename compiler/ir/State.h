// The outputs of the main function that feed its inputs from run to run.
#pragma once

#include "compiler/ir/Source.h"

namespace pliant {

/// It means what the table State does in artifact.fbs.
struct StatePair {
  int64_t output, input, axis, lengthInput;
};

/// Throws a CompileError if one names a port that does not exist.
SmallVector<StatePair> statePairsOf(mlir::func::FuncOp main);
void markStatePair(mlir::func::FuncOp main, const StatePair &pair);

} // namespace pliant
