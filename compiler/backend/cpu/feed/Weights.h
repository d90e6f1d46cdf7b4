// The forms in which a product's constant right operand is stored. Each form that a variant asks for is one more
// parameter of the outlined function. The original stays, so the function still means what it did, and it is stored
// only if some variant reads it.
#pragma once

#include "compiler/config/CompilationInfo.h"
#include "compiler/ir/Source.h"

namespace pliant::cpu {

bool isConstantParameter(Value value);

/// Whether the function has a product whose right operand is a constant parameter, as it stands.
bool canPackAhead(mlir::func::FuncOp function);

/// Adds the form that `info` reads to the function and to `calls`, if it reads one that is not there yet.
void packAhead(mlir::func::FuncOp function, ArrayRef<mlir::func::CallOp> calls, const CompilationInfo &info);

/// The parameter that packAhead added for `info`: [batch, panels, steps, kPanel]. Throws a CompileError if there is
/// none.
Value packedParameter(mlir::func::FuncOp function, const CompilationInfo &info);
/// The one that it added for the patches of those panels, as Patches.h describes them.
Value patchesParameter(mlir::func::FuncOp function);

} // namespace pliant::cpu
