// Ranks are static, but the branches of a model may give an output different ones. The output's type then has the
// highest, and a run that takes another branch drops as many leading axes, which have size 1.
#pragma once

#include "compiler/ir/Host.h"

namespace pliant {

/// On such a result of the main function: one Dim, its rank.
inline constexpr llvm::StringLiteral kPortRankAttr = "pliant.rank";

/// The shape that the host program gives an output, in which each axis to drop has the size PLIANT_NO_AXIS.
Shape reportedShape(host::OutputOp output);

} // namespace pliant
