#pragma once

#include "compiler/config/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Compiles each function that was generated for `target` into the bytes of an ELF object. `symbolOf` turns a
/// function's name into its symbol.
std::vector<std::string> compileKernels(mlir::ModuleOp module, const Target &target,
                                        llvm::function_ref<std::string(llvm::StringRef)> symbolOf);

} // namespace pliant
