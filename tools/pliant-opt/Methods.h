#pragma once

#include "compiler/config/Options.h"

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Prints a line `dot NAME` for each row of the table of instructions. Then, for each contraction of a configured
/// module, a line `method SIGNATURE; TARGET; PACKING; WIDENING; DOT` for each legal method at each target's vector
/// width.
void listMethods(mlir::ModuleOp module, const CompileOptions &);

} // namespace pliant
