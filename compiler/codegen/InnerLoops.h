#pragma once

#include "llvm/IR/PassManager.h"

namespace pliant {

/// Gives each innermost loop the cheapest counters and addresses, by LLVM's `indvars` and `loop-reduce`.
///
/// Left to themselves those two take over a third of a compile, as they follow each address back through all the loops
/// around it. Here they see no more of what is outside a loop than which values lie a constant apart.
void addInnerLoopPasses(llvm::FunctionPassManager &passes);

} // namespace pliant
