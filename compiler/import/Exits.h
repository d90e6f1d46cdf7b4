// Changing what a model's output is, even where the branches of an If make it.
#pragma once

#include "compiler/import/Emitter.h"

namespace pliant::importer {

/// The *exits* of a return's operand give it its value. That is the operand itself, unless it is the only use of a
/// branch's result: then they are the exits of what each arm yields.
SmallVector<mlir::OpOperand *> exitsOf(mlir::OpOperand &result);

/// Gives the branches on the way the types of what the exits of `result` have been set to. Ranks must have stayed.
void retypeBranches(Emitter &emitter, mlir::OpOperand &result);

} // namespace pliant::importer
