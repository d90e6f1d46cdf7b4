#pragma once

#include "compiler/config/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Compiles a module of generated kernels into the bytes of an ELF shared object with no dependencies.
std::string buildLibrary(mlir::ModuleOp code, const Target &target);

} // namespace pliant
