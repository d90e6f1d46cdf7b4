// Ranks are static, but the branches of a model may give an output different ones. The output's type then has the
// highest, and a run that takes another branch drops as many leading axes, which have size 1.
#pragma once

#include "compiler/ir/Graph.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace pliant {

/// On such a result of the main function: one Dim, its rank.
inline constexpr llvm::StringLiteral kPortRankAttr = "pliant.rank";

/// The shape that the host program gives a result, in which each axis to drop has the size PLIANT_NO_AXIS.
Shape reportedShape(mlir::func::FuncOp main, int64_t result);

} // namespace pliant
