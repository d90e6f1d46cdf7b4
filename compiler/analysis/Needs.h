#pragma once

#include "compiler/config/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// What the products in a module or a function multiply.
Needs needsOf(mlir::Operation *root);

/// What the uses of --target come to for this module: with instructions for bytes or bfloat16 only if it has a use for
/// them.
inline std::vector<Target> targetsFor(mlir::ModuleOp module, std::span<const std::string> names) {
  return findTargets(names, needsOf(module));
}

} // namespace pliant
